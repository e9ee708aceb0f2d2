"""Starting a gateway: its own shards or its links to the shard servers, then its services."""

import asyncio
import os
from contextlib import ExitStack, closing

from muse_jobs.ab_tests.definition import Experiment
from muse_jobs.client.connection import bearer, channel_credentials
from muse_jobs.model.folder import Model
from muse_server.api.admin import AdminServicer
from muse_server.api.catalogue import CatalogueServicer
from muse_server.api.recommendation import RecommendationServicer
from muse_server.api.server import Host
from muse_server.api.titles import TitleServicer
from muse_server.cluster.discovery import Topology
from muse_server.cluster.remote_replica import Access
from muse_server.gateway.admission import Admission
from muse_server.gateway.async_catalogue import AsyncCatalogue
from muse_server.gateway.fan_out import RemoteCluster
from muse_server.gateway.loaded_release import Shared
from muse_server.gateway.machine import Machine
from muse_server.gateway.release_manager import ReleaseManager
from muse_server.gateway.request_handler import RequestHandler
from muse_server.gateway.rollout import Rollouts
from muse_server.gateway.seeker_skills import SeekerSkills
from muse_server.options import SHARD_TOKEN_VARIABLE, ServerSettings
from muse_server.shard.release_manager import ReleaseManager as ShardManager


def run_gateway(settings: ServerSettings) -> None:
    host, model, options = Host("gateway", settings), Model.open(settings.model), settings.gateway
    admission = Admission(options.max_requests, options.latency_target_ms / 1e3)
    is_embedded = host.runtimes.are_embedded
    with ExitStack() as stack:
        pool: Machine | RemoteCluster
        if settings.siblings:
            manager = stack.enter_context(closing(ShardManager(settings, host.runtimes)))
            # A call to Triton may hang, so it must not be made on the event loop.
            on_the_loop = admission if is_embedded else None
            pool = Machine(settings.siblings, manager, lambda: host.is_draining, on_the_loop)
        else:
            pool = _shard_servers(settings)
        catalogue = stack.enter_context(closing(AsyncCatalogue(settings.database)))
        shared = Shared(options, catalogue, admission, is_embedded)
        host.run(_serve(host, model, pool, shared))


def _shard_servers(settings: ServerSettings) -> RemoteCluster:
    security = settings.security
    credentials = channel_credentials(security.outgoing_tls) if security.tls_ca else None
    access = Access(credentials, bearer(os.environ.get(SHARD_TOKEN_VARIABLE)))
    return RemoteCluster(Topology(settings.shard_servers, settings.topology), access)


async def _serve(host: Host, model: Model, pool: Machine | RemoteCluster, shared: Shared) -> None:
    options, catalogue, admission, _ = shared
    experiment = Experiment.read(options.experiment) if options.experiment else None
    releases = ReleaseManager(model, pool, host.runtimes, shared)
    seeker_skills = SeekerSkills(releases, catalogue)
    handler = RequestHandler(releases, catalogue, seeker_skills, admission, experiment)
    servicers = {
        "muse_jobs.v1.RecommendationService": RecommendationServicer(handler),
        "muse_jobs.v1.TitleService": TitleServicer(releases),
        "muse_jobs.v1.CatalogueService": CatalogueServicer(catalogue, seeker_skills, releases),
        "muse_jobs.v1.AdminService": AdminServicer(
            releases, Rollouts(releases, catalogue, handler)
        ),
    }
    if isinstance(pool, Machine):
        pool.amend, identifying = releases.amended, []
    else:
        identifying = [asyncio.create_task(_identify(catalogue, pool))]
    tasks = [asyncio.create_task(pool.watch())]
    try:
        if isinstance(pool, Machine):
            await releases.start(pool.first_release)
            pool.publish()
        else:
            await releases.start()
        jobs = releases.follow(), seeker_skills.run(), host.serve(servicers)
        tasks += map(asyncio.create_task, jobs)
        # A gateway that has stopped following the cluster must end, not go on with old routes.
        (ended, *_), _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        ended.result()
    finally:
        for task in (*identifying, *tasks):
            task.cancel()
        if isinstance(pool, RemoteCluster):
            await pool.close()


async def _identify(catalogue: AsyncCatalogue, pool: RemoteCluster) -> None:
    pool.catalogue_id = await catalogue.catalogue_id()
