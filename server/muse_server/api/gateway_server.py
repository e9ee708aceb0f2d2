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
from muse_server.gateway.loaded_release import Shared
from muse_server.gateway.machine import Machine
from muse_server.gateway.presence import Presence
from muse_server.gateway.release_manager import ReleaseManager
from muse_server.gateway.request_handler import RequestHandler
from muse_server.gateway.rollout import Rollouts
from muse_server.gateway.scoreboard import WAIT_SECONDS, Scoreboard
from muse_server.gateway.seeker_skills import SeekerSkills
from muse_server.gateway.shards import Cluster
from muse_server.gateway.split_cluster import SplitCluster
from muse_server.options import SHARD_TOKEN_VARIABLE, ServerSettings
from muse_server.shard.release_manager import ReleaseManager as ShardManager


def run_gateway(settings: ServerSettings) -> None:
    host, model, options = Host("gateway", settings), Model.open(settings.model), settings.gateway
    admission = Admission(options.max_requests, options.latency_target_ms / 1e3)
    is_embedded, presence = host.runtimes.are_embedded, Presence(host)
    with ExitStack() as stack:
        catalogue = stack.enter_context(closing(AsyncCatalogue(settings.database)))
        pool: Cluster
        if settings.siblings:
            manager = stack.enter_context(closing(ShardManager(settings, host.runtimes)))
            # A call to Triton may hang, so it must not be made on the event loop.
            pool = Machine(settings.siblings, manager, presence, admission if is_embedded else None)
            host.are_siblings_ready = pool.are_others_ready
        else:
            topology = Topology(settings.shard_servers, settings.topology)
            pool = SplitCluster(topology, _access(settings, presence), catalogue)
        shared = Shared(options, catalogue, admission, is_embedded)
        host.run(_serve(host, presence, ReleaseManager(model, pool, host.runtimes, shared), shared))


def _access(settings: ServerSettings, presence: Presence) -> Access:
    security = settings.security
    credentials = channel_credentials(security.outgoing_tls) if security.tls_ca else None
    token = bearer(os.environ.get(SHARD_TOKEN_VARIABLE))
    return Access(credentials, token, lambda: presence.report.model_dump_json())


async def _serve(host: Host, presence: Presence, releases: ReleaseManager, shared: Shared) -> None:
    options, catalogue, admission, _ = shared
    experiment = Experiment.read(options.experiment) if options.experiment else None
    seeker_skills, scoreboard = SeekerSkills(releases, catalogue), Scoreboard(releases, catalogue)
    handler = RequestHandler(releases, catalogue, seeker_skills, admission, experiment, scoreboard)
    rollouts = Rollouts(releases, presence, catalogue, handler)
    host.reaches_data = lambda: not (catalogue.is_unreachable or releases.current.shards.unserved)
    servicers = {
        "muse_jobs.v1.RecommendationService": RecommendationServicer(handler),
        "muse_jobs.v1.TitleService": TitleServicer(releases),
        "muse_jobs.v1.CatalogueService": CatalogueServicer(catalogue, seeker_skills, releases),
        "muse_jobs.v1.AdminService": AdminServicer(releases, presence, rollouts, scoreboard),
    }

    async def listen() -> None:
        await releases.settle()
        await host.serve(servicers)
        await scoreboard.refresh(WAIT_SECONDS)  # So that its last answers are counted.

    tasks = [*map(asyncio.create_task, (releases.pool.watch(), presence.keep_fresh(releases)))]
    try:
        await releases.start()
        work = releases.follow(), seeker_skills.run(), scoreboard.run(), listen()
        tasks += map(asyncio.create_task, work)
        # A gateway that has stopped following the cluster must end, not go on with old routes.
        (ended, *_), _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        ended.result()
    finally:
        for task in tasks:
            task.cancel()
        await releases.pool.close()
