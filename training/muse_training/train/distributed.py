"""Running the training schedule on Ray Train. Import this only inside `ray_session`."""

import copy
import tempfile
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event
from typing import Any

import ray
import ray.train
import ray.train.torch
import torch
from ray.train.backend import Backend, BackendConfig
from ray.train.collective import broadcast_from_rank_zero
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
from ray.util.queue import Queue
from torch import distributed

from muse_jobs.cli.processes import usable_cores
from muse_jobs.cli.signals import handlers_lent
from muse_jobs.errors import InvalidInputError, MuseError, first_line
from muse_training.datasets.training_set import TrainingSet
from muse_training.settings import Settings
from muse_training.train.local import MOST_THREADS, STATE_FILE, newest_checkpoint, training_threads
from muse_training.train.loop import Epoch
from muse_training.train.stages import Checkpoint, Trained, fit


@dataclass(frozen=True)
class _Job:
    training_set: "ray.ObjectRef[TrainingSet]"
    settings: Settings
    threads: int
    run: Path
    progress: Queue
    """From the first worker: each `Epoch`, and last the `Trained` model or a `MuseError`."""


def train_on_ray(
    training_set: TrainingSet,
    settings: Settings,
    workers: int,
    gpu: bool,
    run: Path,
    on_epoch: Callable[[Epoch], None],
) -> Trained:
    """Ray Train picks up from the checkpoint in the folder `run`, if there is one."""
    threads = _threads_per_worker(workers, gpu=gpu)
    # Ray would put it on any node, and a run could not outlive the loss of that one.
    here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    progress = Queue(actor_options={"num_cpus": 0, "label_selector": here})
    job = _Job(ray.put(training_set), settings, threads, run, progress)
    trainer = DataParallelTrainer(
        _work,
        train_loop_config={"job": job},
        backend_config=_OwnProcessGroup(),
        scaling_config=ray.train.ScalingConfig(
            num_workers=workers, use_gpu=gpu, resources_per_worker={"CPU": threads}
        ),
        run_config=ray.train.RunConfig(
            name=run.name,
            storage_path=str(run.parent),
            checkpoint_config=ray.train.CheckpointConfig(num_to_keep=1),
            failure_config=ray.train.FailureConfig(max_failures=1),
        ),
    )

    # A signal to our whole group ends Ray too, so the way out must not wait for an actor.
    abandoned = Event()
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(_follow, job.progress, on_epoch, abandoned)
        try:
            _fit(trainer)
            job.progress.put(None)
            outcome = result.result()
        finally:
            abandoned.set()
    if not isinstance(outcome, Trained):
        raise outcome or MuseError("training ended with no model")
    return outcome


def _fit(trainer: DataParallelTrainer) -> None:
    try:
        with handlers_lent():
            trainer.fit()
    except ray.train.TrainingFailedError as error:
        cause = next(iter(getattr(error, "worker_failures", {}).values()), error)
        raise MuseError(f"training failed: {first_line(cause)}") from error


def _follow(
    progress: Queue, on_epoch: Callable[[Epoch], None], abandoned: Event
) -> Trained | MuseError | None:
    actor: Any = progress.actor
    coming = actor.get.remote()
    while not abandoned.is_set():
        if ray.wait([coming], timeout=0.2)[0]:
            if not isinstance(item := ray.get(coming), Epoch):
                return item
            on_epoch(item)
            coming = actor.get.remote()
    return None


def _threads_per_worker(workers: int, *, gpu: bool) -> int:
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    for resource in ("CPU", "GPU") if gpu else ("CPU",):
        total = int(sum(node.get(resource, 0) for node in nodes))
        if total < workers:
            raise InvalidInputError(
                f"{workers} workers need a {resource} each, and Ray has {total}"
            )
    cpus = [int(node.get("CPU", 0)) for node in nodes if not gpu or node.get("GPU")]
    fitting = (n for n in range(MOST_THREADS, 0, -1) if sum(c // n for c in cpus) >= workers)
    return next(fitting, 1)


def _work(config: dict[str, Any]) -> None:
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
            ray.train.report({"stage": epoch.stage, "epoch": epoch.number}, checkpoint)
        if first:
            job.progress.put(epoch)

    if checkpoint := ray.train.get_checkpoint():
        with checkpoint.as_directory() as folder:
            resume = torch.load(Path(folder) / STATE_FILE, map_location=device, weights_only=True)
    else:  # The run may have begun without Ray.
        resume = newest_checkpoint(job.run, device)
    result: Trained | MuseError
    try:
        training_set = ray.get(job.training_set)
        # Ray's arrays are read-only, and NumPy permutes an empty one in place.
        training_set = replace(training_set, folds=copy.deepcopy(training_set.folds))
        with training_threads(min(job.threads, usable_cores())):
            result = fit(
                training_set, job.settings, device=device, resume=resume, after_epoch=after_epoch
            )
    except MuseError as error:
        result = error
    if first:
        job.progress.put(result)


class _SharedDevices(Backend):
    share_cuda_visible_devices = True


class _OwnProcessGroup(BackendConfig):
    """Ray's torch backend opens a store that listens on every interface and queries DNS."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _SharedDevices


def _join_process_group(folder: Path, rank: int, workers: int, device: torch.device) -> None:
    """Workers meet through a file, which has a new name each time that Ray restarts them."""
    folder.mkdir(parents=True, exist_ok=True)
    meeting = folder / broadcast_from_rank_zero(f"meeting-{uuid.uuid4().hex}")
    backend = "nccl" if device.type == "cuda" else "gloo"
    store = distributed.FileStore(str(meeting), workers)  # type: ignore[attr-defined]
    distributed.init_process_group(backend, store=store, rank=rank, world_size=workers)
