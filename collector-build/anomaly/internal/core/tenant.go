package core

import (
	"context"
	"errors"
	"net/url"
	"strings"

	"go.opentelemetry.io/collector/client"
)

// maxTenantBytes leaves room for a bearer token, and stays within what url.ParseQuery reads back.
const maxTenantBytes = 16 << 10

var errTenantTooLarge = errors.New("the values of metadata_keys exceed 16 KiB")

// tenantOf encodes the request's values for keys as a query string. That form is
// unambiguous and sorted, so saved baselines survive a reordering of the keys.
func tenantOf(ctx context.Context, keys []string) ([]byte, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	metadata := client.FromContext(ctx).Metadata
	values := make(url.Values, len(keys))
	for _, key := range keys {
		values[strings.ToLower(key)] = metadata.Get(key)
	}
	tenant := values.Encode()
	if len(tenant) > maxTenantBytes {
		return nil, errTenantTooLarge
	}
	return []byte(tenant), nil
}

// withTenant restores the metadata that tenantOf encoded.
func withTenant(ctx context.Context, tenant []byte) (context.Context, error) {
	if len(tenant) == 0 {
		return ctx, nil
	}
	values, err := url.ParseQuery(string(tenant))
	return client.NewContext(ctx, client.Info{Metadata: client.NewMetadata(values)}), err
}
