package anomaly_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"oddtrace.invalid/anomaly/internal/testtraces"
)

const byTenant = "metadata_keys: [X-Tenant, region]\n"

func TestTenantsThatShareATraceIDAreDecidedApart(t *testing.T) {
	forEachSampler(t, func(t *testing.T, f frontEnd) {
		in := f.start(t, atShutdown+errorsOnly+byTenant)
		failing := testtraces.NewBatch("shop")
		failing.Child(0, 3).Status().SetCode(ptrace.StatusCodeError)
		in.send(testtraces.Ordinary(0, 1).Traces, "x-tenant", "healthy")
		in.send(failing.Traces, "x-tenant", "failing")
		in.stop()
		assert.Equal(t, testtraces.Unstamped(failing.Traces), testtraces.Unstamped(in.kept.all()...))
	})
}

func TestEachTenantLeavesWithItsOwnMetadata(t *testing.T) {
	forEachSampler(t, func(t *testing.T, f frontEnd) {
		in := f.start(t, atShutdown+keepAll+byTenant)
		tenants := [][]string{nil, {""}, {"a"}, {"a", "b"}, {"a,b"}, {"a&region=b; %"}}
		for _, values := range tenants {
			pairs := []string{"unlisted", "secret"}
			for _, value := range values {
				pairs = append(pairs, "x-tenant", value)
			}
			in.send(testtraces.Ordinary(0, 1).Traces, pairs...)
		}
		in.stop()

		var got [][]string
		for _, info := range in.kept.clients {
			got = append(got, info.Metadata.Get("X-Tenant"))
			assert.Empty(t, info.Metadata.Get("region"))
			assert.Empty(t, info.Metadata.Get("unlisted"))
		}
		assert.ElementsMatch(t, tenants, got)
	}, annotating)
}

func TestOneTenantDoesNotTeachAnother(t *testing.T) {
	forEachSampler(t, func(t *testing.T, f frontEnd) {
		in := f.start(t, quickly+keepAll+byTenant)
		in.warmUp("x-tenant", "old")
		assert.False(t, in.isWarm("x-tenant", "new"))
		assert.True(t, in.isWarm("x-tenant", "old"))
	})
}

func TestTenantsPastTheLimitsAreRefused(t *testing.T) {
	forEachSampler(t, func(t *testing.T, f frontEnd) {
		in := f.start(t, atShutdown+byTenant)
		batch := testtraces.Ordinary(0, 1).Traces
		require.Equal(t, codes.InvalidArgument, status.Code(in.offer(batch, "x-tenant", strings.Repeat("x", 16<<10))))
		for tenant := range 1000 {
			in.send(batch, "x-tenant", fmt.Sprint(tenant))
		}
		assert.Equal(t, codes.Unavailable, status.Code(in.offer(batch, "x-tenant", "one more")))
		in.send(batch, "x-tenant", "0")
	})
}
