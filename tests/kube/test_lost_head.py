"""The submitter's probe, by which a job that has lost its head fails in time to be retried."""

import http.server
import subprocess
import threading

from tests.processes import PATH

KUBERAY_GIVES_UP_SECONDS = 300


def test_the_submitter_fails_soon_after_its_head_is_lost(space):
    space.helm("on-premises", "--set", "training.enabled=true,steady.avoidSpot=false")
    spec = space.all("rayjobs")[0]["spec"]
    assert spec["submitterConfig"] == {"backoffLimit": 0} and spec["backoffLimit"] > 0
    submitter = spec["submitterPodTemplate"]
    assert submitter["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"] == "true"
    pod = space.create("pods", {"metadata": {"name": "a"}, "spec": submitter["spec"]})["spec"]
    (apart,) = pod["affinity"]["podAntiAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"]
    head_labels = spec["rayClusterSpec"]["headGroupSpec"]["template"]["metadata"]["labels"]
    assert apart["podAffinityTerm"]["labelSelector"]["matchLabels"] == head_labels

    probe = pod["containers"][0]["livenessProbe"]
    each_try = probe["periodSeconds"] + probe["timeoutSeconds"]
    longest = probe["failureThreshold"] * each_try + pod["terminationGracePeriodSeconds"]
    assert longest < KUBERAY_GIVES_UP_SECONDS

    statuses = [200, 503]

    class Head(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(statuses.pop(0) if self.path == "/api/gcs_healthz" else 404)
            self.end_headers()

    def passes():
        environment = {"PATH": PATH, "RAY_DASHBOARD_ADDRESS": f"127.0.0.1:{head.server_port}"}
        command = probe["exec"]["command"]
        return subprocess.run(command, env=environment, check=False).returncode == 0

    with http.server.HTTPServer(("127.0.0.1", 0), Head) as head:
        threading.Thread(target=head.serve_forever, args=[0.01], daemon=True).start()
        assert [passes(), passes()] == [True, False]
        head.shutdown()
    assert not passes()
