package core

import (
	"reflect"
	"strings"
	"sync"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/pipeline"
	"go.opentelemetry.io/otel/attribute"
)

// identity tells running instances apart, in their saved state and their metrics.
type identity struct {
	kind component.Kind
	id   component.ID
	// A processor is built once for each pipeline that names it. Empty for other kinds.
	pipeline string
}

func identify(kind component.Kind, id component.ID, host component.Host) identity {
	who := identity{kind: kind, id: id}
	if kind == component.KindProcessor {
		who.pipeline = pipelineOf(host)
	}
	return who
}

// pipelineOf reads the exported InstanceID field of the Collector's host. No
// interface tells a processor its pipeline, and start order changes with the config.
func pipelineOf(host component.Host) (name string) {
	value := reflect.Indirect(reflect.ValueOf(host))
	if value.Kind() != reflect.Struct {
		return ""
	}
	field := value.FieldByName("InstanceID")
	if !field.IsValid() {
		return ""
	}
	if instance, ok := field.Interface().(*componentstatus.InstanceID); ok && instance != nil {
		instance.AllPipelineIDs(func(id pipeline.ID) bool {
			name = id.String()
			return false
		})
	}
	return name
}

func (i identity) attributes() []attribute.KeyValue {
	attributes := []attribute.KeyValue{
		attribute.String("component", i.id.String()),
		attribute.String("kind", strings.ToLower(i.kind.String())),
	}
	if i.pipeline != "" {
		attributes = append(attributes, attribute.String("pipeline", i.pipeline))
	}
	return attributes
}

// carriedOver maps an identity to the baselines it left at shutdown. A config
// reload rebuilds the factories too, so only a package variable outlives it.
var carriedOver sync.Map
