"""`coalray cluster`: trains and serves on a Kubernetes cluster that has the chart installed."""

import shlex
import sys
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option, Typer

from coalray.cli.options import (
    Assignments,
    Clear,
    Config,
    Json,
    Minutes,
    Model,
    Preset,
    Seed,
    Unlabelled,
    check_minutes,
    overrides_from,
)
from coalray.cli.printing import track
from coalray.errors import UserError

if TYPE_CHECKING:
    from coalray.config.settings import Settings
    from coalray.kube.release import Release

app = Typer(help="Train and serve on Kubernetes.", no_args_is_help=True, rich_markup_mode=None)

Context = Annotated[str | None, Option(help="A kubeconfig context. By default the current one.")]
Namespace = Annotated[str | None, Option("--namespace", "-n", help="By default the context's.")]
ReleaseName = Annotated[str, Option("--release", help="The name that helm install was given.")]
Job = Annotated[str | None, Argument(metavar="[JOB]", help="By default the newest.")]
Script = Literal["run", "train_all_classes", "generate", "train_detector", "compare", "sweep"]

_DEFAULT_RELEASE = "coalray"


def _release(context: str | None, namespace: str | None, name: str) -> "Release":
    from coalray.kube import api
    from coalray.kube.release import Release

    return Release(api.Namespace(context, namespace), name)


def _command_line(command: str, context: str | None, namespace: str | None, name: str) -> str:
    """Spell out a command to suggest, with the options that choose the same release."""
    words = ["coalray cluster", command]
    if context:
        words += ["--context", shlex.quote(context)]
    if namespace:
        words += ["-n", shlex.quote(namespace)]
    if name != _DEFAULT_RELEASE:
        words += ["--release", shlex.quote(name)]
    return " ".join(words)


@app.command()
def submit(
    data: Annotated[
        str | None,
        Argument(metavar="[DATA]", help="A folder to upload, or s3://. By default job.data."),
    ] = None,
    out: Annotated[
        str | None, Option(metavar="RUN", help="An s3:// address. By default job.out.")
    ] = None,
    script: Annotated[Script, Option(help="Which script in jobs/ to run.")] = "run",
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
    seed: Seed = None,
    minutes: Minutes = None,
    clear: Clear = None,
    unlabelled: Unlabelled = None,
    context: Context = None,
    namespace: Namespace = None,
    name: ReleaseName = _DEFAULT_RELEASE,
) -> None:
    """Start a RayJob. What is not given comes from the chart's `job`."""
    from coalray.config.job_file import JobFile
    from coalray.config.overrides import read_overrides, resolve_early
    from coalray.data.index import index_dataset
    from coalray.kube.uploads import upload_data
    from coalray.store.address import open_folder
    from coalray.store.local import LocalFolder
    from coalray.video.clear.film import open_films

    check_minutes(minutes)
    overrides = overrides_from(config, assignments, seed)
    release = _release(context, namespace, name)
    default = release.default_job
    overrides = read_overrides(default.settings or {}) | overrides
    preset, out = preset or default.preset, out or default.out
    settings = resolve_early(preset, overrides)
    clear, unlabelled = clear or default.clear, unlabelled or default.unlabelled
    _check_reachable_by_pods(out, settings, clear, unlabelled)
    release.check_free(out)
    # A wrong address is refused now, and not once the nodes have started.
    open_films([*clear, *unlabelled])
    data = data or default.data
    folder = open_folder(data)
    if isinstance(folder, LocalFolder):
        dataset = index_dataset(folder, settings.data)
        if not dataset.classes:
            raise UserError(f"{data} has no labelled object to train on.")
        data = str(upload_data(dataset, open_folder(release.root), track))
        print(f"The {len(dataset.photos)} photos are in {data}.", *dataset.notices(), sep="\n")
    elif not folder.files():
        raise UserError(f"{data} holds no files. Give a folder of labelled photos to upload.")
    job = JobFile(
        data=data,
        out=out,
        clear=clear,
        unlabelled=unlabelled,
        preset=preset,
        minutes=minutes or default.minutes,
        settings=overrides,
    )
    started = release.submit(script, job)
    print(f"Started {started} in {release.namespace}. It trains into {out}.")
    print(f"Follow it: {_command_line('status', context, namespace, name)}")


def _check_reachable_by_pods(
    out: str, settings: "Settings", clear: list[str], unlabelled: list[str]
) -> None:
    from coalray.config.detector import SCRATCH

    addresses = [
        ("--out", out),
        ("weights", settings.weights),
        ("generator.start_from", settings.generator.start_from),
        *(("--clear", film) for film in clear),
        *(("--unlabelled", film) for film in unlabelled),
    ]
    if settings.detector.start_from != SCRATCH:
        addresses.append(("detector.start_from", settings.detector.start_from))
    for option, address in addresses:
        if address and not address.startswith("s3://"):
            raise UserError(
                f"{option} must be an s3:// address: pods cannot see this machine's disk."
            )


@app.command()
def status(
    job: Annotated[str | None, Argument(metavar="[JOB]", help="By default every job.")] = None,
    json: Json = False,
    context: Context = None,
    namespace: Namespace = None,
    name: ReleaseName = _DEFAULT_RELEASE,
) -> None:
    """Say what the jobs and the service are doing, and what any of them waits for."""
    from coalray.kube.status import status_of

    found = status_of(_release(context, namespace, name), job)
    if json:
        print(found.model_dump_json(indent=1))
        return
    states = [("Job", state) for state in found.jobs]
    if found.service:
        states.append(("Service", found.service))
    for kind, state in states:
        print(f"{kind} {state.name}: {state.state}  {state.address}")
        for reason in state.reasons:
            print(f"  {reason}")
    if not states:
        command = _command_line("submit PHOTOS", context, namespace, name)
        print(f"There is nothing yet. Start with: {command}")


@app.command()
def logs(
    job: Job = None,
    follow: Annotated[bool, Option("--follow", "-f", help="Go on until the job ends.")] = False,
    context: Context = None,
    namespace: Namespace = None,
    name: ReleaseName = _DEFAULT_RELEASE,
) -> None:
    """Print a job's output."""
    release = _release(context, namespace, name)
    job = release.job(job)["metadata"]["name"]
    pods = release.namespace.pods(f"job-name={job}")
    pods = [pod for pod in pods if pod["status"]["phase"] != "Pending"]
    if not pods:
        command = _command_line("status", context, namespace, name)
        raise UserError(f"{job} has no output now. `{command}` says why.")
    for chunk in release.namespace.log(pods[-1]["metadata"]["name"], follow):
        sys.stdout.buffer.write(chunk)
        sys.stdout.flush()


@app.command()
def stop(
    job: Job = None,
    context: Context = None,
    namespace: Namespace = None,
    name: ReleaseName = _DEFAULT_RELEASE,
) -> None:
    """End a job and give back its nodes. Submitting it again goes on from its checkpoints."""
    from coalray.kube.release import is_active

    release = _release(context, namespace, name)
    found = release.job(job)
    if not job:  # An active job is meant, even if a newer one has ended.
        active = [one for one in release.jobs() if is_active(one)]
        if len(active) > 1:
            names = ", ".join(one["metadata"]["name"] for one in active)
            raise UserError(f"Name the job to stop: {names}.")
        if active:
            found = active[0]
    if is_active(found):
        release.stop(found)
        print(f"Stopped {found['metadata']['name']}. The same submit goes on from its checkpoints.")
    else:
        print(f"{found['metadata']['name']} has already ended.")


@app.command()
def deploy(
    model: Model,
    context: Context = None,
    namespace: Namespace = None,
    name: ReleaseName = _DEFAULT_RELEASE,
) -> None:
    """Roll the RayService to a model. Later runs and helm upgrades leave it in place."""
    from coalray.kube.uploads import upload_model
    from coalray.store.address import open_folder

    release = _release(context, namespace, name)
    copy = str(upload_model(open_folder(model), open_folder(release.root)))
    release.deploy(copy)
    print(f"The service {name} in {release.namespace} is changing to {copy}.")
    print(f"Follow it: {_command_line('status', context, namespace, name)}")
