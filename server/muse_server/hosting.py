"""What both servers share: listening, health, reflection, error codes and a clean stop."""

import asyncio
import functools
import gc
import logging
import signal
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, TypeVar

import grpc
import uvloop
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from threadpoolctl import threadpool_limits

from muse_jobs.errors import MuseError, UnavailableError
from muse_jobs.model.folder import Model
from muse_jobs.processes import READY
from muse_jobs.runtimes import Runtime

_DRAIN_SECONDS = 5.0
_log = logging.getLogger(__name__)

ResponseT = TypeVar("ResponseT")
Handler = Callable[[Any, Any, grpc.aio.ServicerContext], Awaitable[ResponseT]]


def run_process(main: Coroutine[Any, Any, None]) -> None:
    """A server process keeps to one core. To use more, run more of them."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    threadpool_limits(1)
    uvloop.run(main)


def open_runtime(model: Model, triton_url: str | None) -> Runtime:
    if triton_url is None:
        from muse_jobs.runtimes.embedded import EmbeddedRuntime

        return EmbeddedRuntime(model)
    from muse_jobs.runtimes.triton import TritonRuntime

    return TritonRuntime(model, triton_url)


async def run_model_work(
    worker: Executor, work: Callable[..., ResponseT], *arguments: object
) -> ResponseT:
    """Off the event loop. If Triton fails, its address goes to the log and not to the caller."""
    try:
        return await asyncio.get_running_loop().run_in_executor(worker, work, *arguments)
    except UnavailableError as error:
        _log.warning("%s", error)
        raise UnavailableError("the model is unavailable; try again") from error


def with_status_codes(handler: Handler[ResponseT]) -> Handler[ResponseT]:
    """A `MuseError` becomes its status. The text of any other error stays in the log."""

    @functools.wraps(handler)
    async def guarded(self: Any, request: Any, context: grpc.aio.ServicerContext) -> ResponseT:
        try:
            return await handler(self, request, context)
        except MuseError as error:
            status, message = error.status, str(error)
        except Exception:
            _log.exception("%s failed", handler.__name__)
            status, message = grpc.StatusCode.INTERNAL, "internal error; see the server's log"
        return await context.abort(status, message)

    return guarded


async def serve_until_stopped(
    services: Mapping[str, Callable[[grpc.aio.Server], None]],
    host: str,
    port: int,
    options: Sequence[tuple[str, Any]] = (),
) -> None:
    """`services` has, by its full name, what adds each to a server."""
    # By default, two servers would share one port without a word.
    server = grpc.aio.server(options=[("grpc.so_reuseport", 0), *options])
    status = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(status, server)
    for name, add_service in services.items():
        add_service(server)
        await status.set(name, health_pb2.HealthCheckResponse.SERVING)
    names = *services, health.SERVICE_NAME, reflection.SERVICE_NAME
    reflection.enable_server_reflection(names, server)
    host = f"[{host}]" if ":" in host else host
    try:
        port = server.add_insecure_port(f"{host}:{port}")
    except RuntimeError as error:
        raise MuseError(f"cannot listen on {host}:{port}; is the port in use?") from error

    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    await server.start()
    gc.freeze()  # What start-up built lives for good; collections need not walk it.
    print(f"{READY}{host}:{port}", flush=True)
    await stopping.wait()
    await status.enter_graceful_shutdown()
    await server.stop(_DRAIN_SECONDS)
