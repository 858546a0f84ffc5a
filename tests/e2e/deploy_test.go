package e2e

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/cli"
	"github.com/stretchr/testify/require"
	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	policy "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"

	"oddtrace.invalid/tests/harness"
)

// requireValidInImage validates a container's config, read from the checkout, under its environment.
func requireValidInImage(t *testing.T, args []string, env map[string]string) {
	for name, value := range env {
		t.Setenv(name, value)
	}
	t.Setenv("STATE_DIRECTORY", t.TempDir())
	require.Equal(t, "--config", args[0])
	require.NoError(t, validate(t, harness.Path(strings.TrimPrefix(args[1], "/opt/oddtrace/"))))
}

func TestTheComposeFileIsValid(t *testing.T) {
	options, err := cli.NewProjectOptions([]string{harness.Path("deploy/compose.yaml")})
	require.NoError(t, err)
	project, err := options.LoadProject(t.Context())
	require.NoError(t, err)
	service := project.Services["oddtrace"]
	require.FileExists(t, filepath.Join(service.Build.Context, service.Build.Dockerfile))
	requireValidInImage(t, service.Command, service.Environment.ToMapping())
}

func TestTheKubernetesExampleIsValidAndItsPartsMatch(t *testing.T) {
	scheme := runtime.NewScheme()
	groups := runtime.NewSchemeBuilder(apps.AddToScheme, core.AddToScheme, policy.AddToScheme)
	require.NoError(t, groups.AddToScheme(scheme))
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()

	var pods []core.PodTemplateSpec
	var selectors []map[string]string
	var scorers int
	for document := range strings.SplitSeq(readFile(t, harness.Path("deploy/kubernetes.yaml")), "\n---\n") {
		object, _, err := decoder.Decode([]byte(document), nil, nil)
		require.NoError(t, err)
		switch object := object.(type) {
		case *apps.Deployment:
			pods, selectors = append(pods, object.Spec.Template), append(selectors, object.Spec.Selector.MatchLabels)
		case *apps.StatefulSet:
			pods, selectors = append(pods, object.Spec.Template), append(selectors, object.Spec.Selector.MatchLabels)
			scorers = int(*object.Spec.Replicas)
		case *core.Service:
			selectors = append(selectors, object.Spec.Selector)
		case *policy.PodDisruptionBudget:
			selectors = append(selectors, object.Spec.Selector.MatchLabels)
		}
	}
	for _, selector := range selectors {
		selected := func(pod core.PodTemplateSpec) bool { return maps.Equal(pod.Labels, selector) }
		require.True(t, slices.ContainsFunc(pods, selected), "no pod has the labels %v", selector)
	}
	env := map[string]string{}
	for _, pod := range pods {
		for _, variable := range pod.Spec.Containers[0].Env {
			env[variable.Name] = variable.Value
		}
		requireValidInImage(t, pod.Spec.Containers[0].Args, env)
	}
	require.Len(t, strings.Split(env["SCORERS"], ","), scorers)
}
