package deploy

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/internal/push/signing"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
	"github.com/gitdoor/gitdoor/test/storetest"
)

const (
	chartDir       = "../../deploy/helm/gitdoor"
	requiredValues = "image=gitdoor:test,secretName=keys,config.github.app_id=12345678,sandboxes.namespaces={agents}"
)

// helm runs with no cluster's config, so that it can reach none.
func helm(t *testing.T, verb string, values ...string) *exec.Cmd {
	args := []string{verb, chartDir, "--namespace", "doors"}
	if verb == "lint" {
		args = append(args, "--strict")
	} else {
		args = append(args, "--name-template", "door")
	}
	for _, value := range append([]string{requiredValues}, values...) {
		args = append(args, "--set", value)
	}
	cmd := program(t, "helm", args...)
	cmd.Env = []string{"HOME=" + t.TempDir()}
	return cmd
}

type probe struct {
	HTTPGet struct{ Path, Port string } `yaml:"httpGet"`
}

type container struct {
	Args    []string
	EnvFrom []yaml.Node `yaml:"envFrom"`
	Env     []struct {
		Name      string
		ValueFrom struct {
			Secret struct{ Name, Key string } `yaml:"secretKeyRef"`
		} `yaml:"valueFrom"`
	}
	Ports []struct {
		Name   string
		Number int `yaml:"containerPort"`
	}
	Startup   probe `yaml:"startupProbe"`
	Liveness  probe `yaml:"livenessProbe"`
	Readiness probe `yaml:"readinessProbe"`
	Mounts    []struct {
		Name string
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
}

type manifest struct {
	Kind     string
	Metadata struct{ Name, Namespace string }
	Data     map[string]string
	Spec     yaml.Node
}

// manifests are by "KIND NAMESPACE/NAME".
type manifests map[string]manifest

func render(t *testing.T, values ...string) manifests {
	t.Helper()
	cmd := helm(t, "template", values...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	all := manifests{}
	for decoder := yaml.NewDecoder(bytes.NewReader(out)); ; {
		var m manifest
		err := decoder.Decode(&m)
		if errors.Is(err, io.EOF) {
			return all
		}
		require.NoError(t, err)
		all[m.Kind+" "+m.Metadata.Namespace+"/"+m.Metadata.Name] = m
	}
}

func (all manifests) config() string { return all["ConfigMap doors/door"].Data["gitdoor.yaml"] }

type pod struct {
	Containers []container
	Volumes    []struct {
		Name   string
		Secret struct{ Items []struct{ Key, Path string } }
	}
}

func (all manifests) pod(t *testing.T) pod {
	var spec struct{ Template struct{ Spec pod } }
	set := all["StatefulSet doors/door"]
	require.NoError(t, set.Spec.Decode(&spec))
	return spec.Template.Spec
}

func (all manifests) door(t *testing.T) container { return all.pod(t).Containers[0] }

func (all manifests) assertSpec(t *testing.T, name, want string) {
	t.Helper()
	var spec map[string]any
	m := all[name]
	require.NoError(t, m.Spec.Decode(&spec), name)
	got, err := json.Marshal(spec)
	require.NoError(t, err)
	assert.YAMLEq(t, want, string(got), name)
}

func TestChartLetsSandboxesReachOnlyTheGitPort(t *testing.T) {
	t.Parallel()
	succeeds(t, helm(t, "lint"))
	all := render(t, "adminFrom=null", "tlsSecretName=certificate", "metricsFrom[0].ipBlock.cidr=10.0.0.0/24",
		"sandboxes.dnsAddresses={169.254.20.10/32}")
	const doors = `{matchLabels: {app.kubernetes.io/name: gitdoor, app.kubernetes.io/instance: door}}`
	all.assertSpec(t, "NetworkPolicy agents/door-sandboxes", `
podSelector: {}
policyTypes: [Egress]
egress:
  - ports: [{port: 8417, protocol: TCP}]
    to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: doors}}, podSelector: `+doors+`}]
  - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    to:
      - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
        podSelector: {matchLabels: {k8s-app: kube-dns}}
      - ipBlock: {cidr: 169.254.20.10/32}`)
	all.assertSpec(t, "NetworkPolicy doors/door", `
podSelector: `+doors+`
policyTypes: [Ingress]
ingress:
  - ports: [{port: 8417, protocol: TCP}]
    from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: agents}}, podSelector: {}}]
  - ports: [{port: 8419, protocol: TCP}]
    from: [{ipBlock: {cidr: 10.0.0.0/24}}]`)
	all.assertSpec(t, "PodDisruptionBudget doors/door", `{maxUnavailable: 1, selector: `+doors+`}`)
	assert.Contains(t, all.config(), "app_id: 12345678\n")
	assert.Contains(t, all.config(), "public_url: https://door.doors.svc:8417\n")
}

func TestChartNamesBadValues(t *testing.T) {
	t.Parallel()
	for value, want := range map[string]string{
		"replicas=2":                                "set postgres to true",
		"sandboxes.namespaces={doors}":              "give sandboxes another namespace",
		"sandboxes.namespace=agents":                "namespace",
		"sandboxes.moreEgress[0].ports[0].port=443": "moreEgress",
		"sandboxes.dnsAddresses={169.254.20.10}":    "dnsAddresses",
		"config.data_dir=/tmp":                      "the chart sets config.data_dir itself",
	} {
		out, err := helm(t, "template", value).CombinedOutput()
		require.Error(t, err, value)
		assert.Contains(t, string(out), want)
	}
}

// The door gets the rendered config with two changes: its mounts are in a
// temporary directory, and it listens on free ports of loopback.
func TestADoorServesOnTheChartsConfig(t *testing.T) {
	for _, database := range []string{"sqlite", "postgres"} {
		t.Run(database, func(t *testing.T) {
			w := doortest.NewWithoutDoor(t)
			values := []string{
				fmt.Sprint("config.github.app_id=", w.GitHub.AppID),
				"config.github.api_url=" + w.GitHub.APIURL,
				"config.github.git_url=" + w.GitHub.GitURL,
				"config.github.noreply_domain=users.noreply.github.com",
				"config.shutdown_delay=10ms",
				"config.bindings.slack:UIVY.login=ivy-dev",
				"config.signing.login=acme-agent",
			}
			w.GitHub.AddUser("acme-agent", 7007)
			keyFile := filepath.Join(t.TempDir(), "key")
			_, err := signing.WriteNewKey(keyFile)
			require.NoError(t, err)
			secret := map[string]string{
				"app.pem": string(w.GitHub.PrivateKey), "agent.key": read(t, keyFile),
				"BOT_KEY": w.BotKey, "ADMIN_KEY": w.AdminKey, "AUDIT_KEY": w.AuditKey, "INCIDENT_KEY": w.IncidentKey,
			}
			if database == "postgres" {
				secret["DATABASE_URL"] = storetest.PostgresURL(t)
				values = append(values, "postgres=true", "replicas=2")
			}
			all := render(t, values...)
			serveRendered(t, w, all, secret)

			pod := all.door(t)
			for _, p := range []probe{pod.Startup, pod.Liveness, pod.Readiness} {
				require.Equal(t, "health", p.HTTPGet.Port)
				require.Eventually(t, func() bool {
					status, _ := w.HTTP(http.MethodGet, w.HealthURL+p.HTTPGet.Path, "", nil)
					return status == http.StatusOK
				}, time.Minute, 10*time.Millisecond)
			}
			_, err = w.Bot.CreateRun(t.Context(), api.CreateRun{Repo: "acme/api", Branch: "w", Requester: "slack:USTRANGER"})
			doortest.RequireCode(t, err, http.StatusForbidden, api.CallerRefused)
			sandbox := w.Sandbox("w")
			assert.NotEmpty(t, sandbox.SigningKey)
			commit := sandbox.Commit("One")
			sandbox.Push()
			assert.Equal(t, commit, w.Tip("w"))
			sandbox.Refused(policy.DefaultBranch, "origin", "HEAD:main")
		})
	}
}

// serveRendered gives the door what the pod would have of a Secret with these entries.
func serveRendered(t *testing.T, w *doortest.World, all manifests, secret map[string]string) {
	pod := all.door(t)
	require.Empty(t, pod.EnvFrom)
	for _, variable := range pod.Env {
		require.Equal(t, "keys", variable.ValueFrom.Secret.Name)
		require.Contains(t, secret, variable.ValueFrom.Secret.Key)
		value := secret[variable.ValueFrom.Secret.Key]
		require.NotContains(t, value, "PRIVATE KEY")
		t.Setenv(variable.Name, value)
	}
	config := all.config()
	require.Contains(t, config, "public_url: http://door.doors.svc:8417\n")
	require.Contains(t, all, "Service doors/door")
	config = regexp.MustCompile(`(?m)^public_url: .*$`).ReplaceAllString(config, "")
	for _, port := range pod.Ports {
		config = strings.Replace(config, fmt.Sprint("0.0.0.0:", port.Number), "127.0.0.1:0", 1)
	}
	require.NotContains(t, config, "0.0.0.0", "a listener is on none of the pod's ports")

	dirs := map[string]string{}
	for _, mount := range pod.Mounts {
		dirs[mount.Name] = t.TempDir()
		if mount.Name != "tmp" {
			config = strings.ReplaceAll(config, " "+mount.Path+"/", " "+dirs[mount.Name]+"/")
		}
	}
	require.Contains(t, config, "data_dir: "+dirs["data"], "the store is not on the volume")
	data := filepath.Join(dirs["data"], "data")
	files := stage.Files{
		Config: filepath.Join(dirs["config"], "gitdoor.yaml"), DataDir: data, CacheDir: filepath.Join(data, "cache"),
	}
	require.NoError(t, os.WriteFile(files.Config, []byte(config), 0o600))
	for _, volume := range all.pod(t).Volumes {
		for _, item := range volume.Secret.Items {
			require.NoError(t, os.WriteFile(filepath.Join(dirs[volume.Name], item.Path), []byte(secret[item.Key]), 0o600))
		}
	}
	door, err := w.Serve(files, io.Discard)
	require.NoError(t, err)
	w.Door = door
	t.Cleanup(func() { assert.NoError(t, door.Stop()) }) // before its directories and its schema go
}
