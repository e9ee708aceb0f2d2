"""What can go wrong, with the gRPC status and the exit code of each case."""

from typing import ClassVar

import grpc


class MuseError(Exception):
    """A failure whose one-line message is meant for the user."""

    status: ClassVar[grpc.StatusCode] = grpc.StatusCode.INTERNAL
    exit_code: ClassVar[int] = 1


class InvalidInputError(MuseError):
    """A file, a setting or a request is wrong. Trying again will not help."""

    status = grpc.StatusCode.INVALID_ARGUMENT
    exit_code = 2


class FailedPreconditionError(MuseError):
    """The server was set up without what this call needs."""

    status = grpc.StatusCode.FAILED_PRECONDITION


class UnavailableError(MuseError):
    """A server could not be reached. Trying again may help."""

    status = grpc.StatusCode.UNAVAILABLE


class OverloadedError(MuseError):
    """The server refused the request to protect itself. Try again later."""

    status = grpc.StatusCode.RESOURCE_EXHAUSTED


class DeadlineExceededError(MuseError):
    """No answer came in time."""

    status = grpc.StatusCode.DEADLINE_EXCEEDED


def from_rpc_error(error: grpc.RpcError) -> MuseError:
    for kind in MuseError.__subclasses__():
        if kind.status is error.code():
            return kind(error.details())
    return MuseError(f"{error.code().name}: {error.details()}")


def first_line(error: BaseException) -> str:
    """A library's message, cut to what fits in one of ours."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:300]
