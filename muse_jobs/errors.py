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


class NotFoundError(MuseError):
    """The catalogue has no such seeker or ad."""

    status = grpc.StatusCode.NOT_FOUND


class UnauthenticatedError(MuseError):
    """The call had no token, or one that the server does not know."""

    status = grpc.StatusCode.UNAUTHENTICATED


class PermissionDeniedError(MuseError):
    """The token lacks the scope that this call needs."""

    status = grpc.StatusCode.PERMISSION_DENIED


class FailedPreconditionError(MuseError):
    """The cluster is not in the state that this call needs."""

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
    return from_status(error.code().value[0], error.details())


def from_status(number: int, message: str) -> MuseError:
    code = next(code for code in grpc.StatusCode if code.value[0] == number)
    for kind in MuseError.__subclasses__():
        if kind.status is code:
            return kind(message)
    return MuseError(f"{code.name}: {message}")


def first_line(error: BaseException) -> str:
    """A library's message, cut to what fits in one of ours."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:300]
