"""Starting a gateway: its links to the shard servers, then its services."""

import asyncio
import os
from contextlib import closing

from muse_jobs.ab_tests.definition import Experiment
from muse_jobs.client.connection import bearer, channel_credentials
from muse_jobs.model.folder import Model
from muse_server.api.admin import AdminServicer
from muse_server.api.catalogue import CatalogueServicer
from muse_server.api.recommendation import RecommendationServicer
from muse_server.api.server import Host
from muse_server.api.titles import TitleServicer
from muse_server.cluster.discovery import Topology
from muse_server.cluster.replica import Access
from muse_server.cluster.replica_pool import ReplicaPool
from muse_server.gateway.admission import Admission
from muse_server.gateway.async_catalogue import AsyncCatalogue
from muse_server.gateway.release_manager import ReleaseManager
from muse_server.gateway.request_handler import RequestHandler
from muse_server.gateway.rollout import Rollouts
from muse_server.gateway.seeker_skills import SeekerSkills
from muse_server.options import SHARD_TOKEN_VARIABLE, GatewayOptions, ServerSettings


def run_gateway(settings: ServerSettings) -> None:
    host, model, security = Host("gateway", settings), Model.open(settings.model), settings.security
    credentials = channel_credentials(security.outgoing_tls) if security.tls_ca else None
    access = Access(credentials, bearer(os.environ.get(SHARD_TOKEN_VARIABLE)))
    pool = ReplicaPool(Topology(settings.shard_servers, settings.topology), access)
    with closing(AsyncCatalogue(settings.database)) as catalogue:
        host.run(_serve(host, model, pool, catalogue, settings.gateway))


async def _serve(
    host: Host, model: Model, pool: ReplicaPool, catalogue: AsyncCatalogue, options: GatewayOptions
) -> None:
    experiment = Experiment.read(options.experiment) if options.experiment else None
    releases = ReleaseManager(model, pool, host.runtimes, options)
    admission = Admission(options.max_requests, options.latency_target_ms / 1e3)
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
    identifying = asyncio.create_task(_identify(catalogue, pool))
    tasks = [asyncio.create_task(pool.discover())]
    try:
        await releases.start()
        jobs = releases.follow(), seeker_skills.run(), host.serve(servicers)
        tasks += map(asyncio.create_task, jobs)
        # A gateway that has stopped following the cluster must end, not go on with old routes.
        (ended, *_), _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        ended.result()
    finally:
        for task in (identifying, *tasks):
            task.cancel()
        await pool.close()


async def _identify(catalogue: AsyncCatalogue, pool: ReplicaPool) -> None:
    pool.catalogue_id = await catalogue.catalogue_id()
