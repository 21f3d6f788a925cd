from coalray.kube.status import _service_state


def test_the_service_gives_the_whole_cause_of_a_replica_that_cannot_start():
    cause = f"coalray.errors.UserError: The replica cannot use its GPU: {'because ' * 50}so."
    traceback = f"The deployment failed to start 3 times in a row. Error:\n  File ...\n{cause}\n"
    application = {
        "status": "DEPLOY_FAILED",
        "message": "Failed to update the deployments ['detector'].",
        "serveDeploymentStatuses": {"detector": {"status": "DEPLOY_FAILED", "message": traceback}},
    }
    service = {
        "metadata": {
            "name": "coalray",
            "generation": 1,
            "annotations": {"coalray/model": "s3://m"},
        },
        "status": {"pendingServiceStatus": {"applicationStatuses": {"coalray": application}}},
    }
    assert _service_state(None, service).reasons[-1] == cause
