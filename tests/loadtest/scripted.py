"""A gateway whose answers a test scripts, and seekers to send it."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc

from muse_jobs import RecommendResponse
from muse_jobs.v1 import recommendation_pb2_grpc as service


@contextmanager
def scripted(answer, credentials=None, model_id="scripted"):
    """Gives `answer` each request, its number and its context, bar the check before a run."""
    numbers, server = itertools.count(-1), grpc.server(ThreadPoolExecutor(4))

    class Servicer(service.RecommendationServiceServicer):
        def Recommend(self, request, context):
            if (number := next(numbers)) < 0:
                return RecommendResponse(model_id=model_id)
            return answer(request, number, context) or RecommendResponse()

    service.add_RecommendationServiceServicer_to_server(Servicer(), server)
    if credentials:
        port = server.add_secure_port("127.0.0.1:0", credentials)
    else:
        port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(None)


def write_seekers(folder, count=2_000):
    path = folder / "seekers.csv"
    path.write_text("seeker_id,title\n" + "".join(f"{n},baker\n" for n in range(count)))
    return path
