"""Running the training schedule on Ray Train. Import this only inside `ray_session`."""

import os
import tempfile
import uuid
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import psutil
import ray
import ray.train
import ray.train.torch
import torch
from ray.train.backend import Backend, BackendConfig
from ray.train.collective import broadcast_from_rank_zero
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
from torch import distributed

from muse_jobs.cli.processes import usable_cores
from muse_jobs.cli.signals import handlers_lent
from muse_jobs.errors import MuseError, first_line
from muse_training.cluster.capacity import Bundle, note, room_for, wait_for_nodes, wait_until_free
from muse_training.cluster.reports import Metrics, reports_to
from muse_training.settings import Settings
from muse_training.train.local import MOST_THREADS, STATE_FILE, newest_checkpoint, training_threads
from muse_training.train.loop import EPOCH_BAR, Epoch
from muse_training.train.prepare import open_prepared
from muse_training.train.stages import Checkpoint, Trained, fit
from muse_training.train.step_reports import RelayedBar, StepReporter, Steps

_MOST_FAILURES = 3
"""With no epoch finished between them. A long run may lose any number of nodes."""


@dataclass(frozen=True)
class _Job:
    prepared: Path
    settings: Settings
    run: Path


def train_on_ray(
    prepared: Path,
    settings: Settings,
    workers: int,
    gpu: bool,
    run: Path,
    on_epoch: Callable[[Epoch], None],
) -> Trained:
    """Picks up from the checkpoint in the folder `run`, at first and after a worker is lost.

    Ray Train could restart the workers itself, but it waits for nodes in silence, deaf to Ctrl-C.
    """
    job = _Job(prepared, settings, run)
    failures, bar = 0, RelayedBar()

    def on_report(metrics: Metrics) -> None:
        nonlocal failures
        if "steps" in metrics:
            bar.show(Steps(**metrics["steps"]))
        else:
            failures = 0
            bar.close()  # The epoch's line would be written after the bar's last character.
            on_epoch(Epoch(**metrics))
            bar.between_epochs()

    while True:
        bundle = _wait_for_workers(workers, gpu=gpu)
        try:
            with bar, reports_to(on_report) as callback, handlers_lent():
                bar.between_epochs()
                result: Any = _trainer(job, workers, bundle, callback).fit()
            return result.return_value
        except ray.train.TrainingFailedError as error:
            causes = list(getattr(error, "worker_failures", {}).values())
            causes = causes or [getattr(error, "controller_failure", error)]
            for cause in causes:
                if isinstance(cause, MuseError):
                    raise cause from None
            failures += 1
            if failures == _MOST_FAILURES:
                raise MuseError(f"training failed: {first_line(causes[0])}") from error
            note(f"a worker failed, so its epoch will start again: {first_line(causes[0])}")


def _wait_for_workers(workers: int, *, gpu: bool) -> Bundle:
    """What each worker gets: as many threads as the nodes allow."""
    bundles = [{"CPU": n} | ({"GPU": 1} if gpu else {}) for n in range(MOST_THREADS, 0, -1)]
    while True:
        wait_for_nodes(workers, bundles[-1])
        bundle = next((each for each in bundles if room_for(each) >= workers), bundles[-1])
        if wait_until_free(workers, bundle):
            return bundle


def _trainer(
    job: _Job, workers: int, bundle: Bundle, callback: ray.train.UserCallback
) -> DataParallelTrainer:
    train: Any = ray.train  # Its annotations are those of the first version of the API.
    return DataParallelTrainer(
        _work,
        train_loop_config={"job": job, "threads": bundle["CPU"]},
        backend_config=_OwnProcessGroup(),
        scaling_config=train.ScalingConfig(
            num_workers=workers, use_gpu="GPU" in bundle, resources_per_worker=dict(bundle)
        ),
        run_config=train.RunConfig(
            name=job.run.name,
            storage_path=str(job.run.parent),
            checkpoint_config=train.CheckpointConfig(num_to_keep=1),
            failure_config=train.FailureConfig(
                max_failures=0, max_preemption_failures=0, controller_failure_limit=0
            ),
            callbacks=[callback],
        ),
    )


def _work(config: dict[str, Any]) -> Trained | None:
    job: _Job = config["job"]
    context, device = ray.train.get_context(), ray.train.torch.get_device()
    first = context.get_world_rank() == 0
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if context.get_world_size() > 1:
        _join_process_group(job.run, context.get_world_rank(), context.get_world_size(), device)

    def after_epoch(epoch: Epoch, state: Checkpoint) -> None:
        with tempfile.TemporaryDirectory() as folder:
            checkpoint = None
            if first:
                torch.save(state, Path(folder) / STATE_FILE)
                checkpoint = ray.train.Checkpoint.from_directory(folder)
            ray.train.report(asdict(epoch), checkpoint)

    if checkpoint := ray.train.get_checkpoint():
        with checkpoint.as_directory() as folder:
            resume = torch.load(Path(folder) / STATE_FILE, map_location=device, weights_only=True)
    else:  # The run may have begun without Ray.
        resume = newest_checkpoint(job.run, device)
    training_set = open_prepared(job.prepared)
    EPOCH_BAR.set(StepReporter().bar)
    with training_threads(min(config["threads"], usable_cores())):
        trained = fit(
            training_set, job.settings, device=device, resume=resume, after_epoch=after_epoch
        )
    return trained if first else None


class _SharedDevices(Backend):
    share_cuda_visible_devices = True


class _OwnProcessGroup(BackendConfig):
    """Ray's torch backend opens a store that listens on every interface and queries DNS."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _SharedDevices


def _join_process_group(folder: Path, rank: int, workers: int, device: torch.device) -> None:
    """Workers meet through a file, which has a new name each time that they start."""
    folder.mkdir(parents=True, exist_ok=True)
    meeting = folder / broadcast_from_rank_zero(f"meeting-{uuid.uuid4().hex}")
    backend = "nccl" if device.type == "cuda" else "gloo"
    _use_rays_interface()
    store = distributed.FileStore(str(meeting), workers)  # type: ignore[attr-defined]
    distributed.init_process_group(backend, store=store, rank=rank, world_size=workers)


def _use_rays_interface() -> None:
    """Gloo would listen where the host's name resolves, which is often loopback or nowhere."""
    own = ray.util.get_node_ip_address()
    for interface, addresses in psutil.net_if_addrs().items():
        if any(each.address == own for each in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
