"""Training and judging a model, as a child of `muse retrain`."""

import shutil
import sys
import time

from pydantic import TypeAdapter
from typer import echo

from muse_jobs.cli.exits import run_to_exit
from muse_jobs.cli.retraining import Job

_POLL_SECONDS = 0.05


def main() -> None:
    job = TypeAdapter(Job).validate_json(sys.argv[1])
    try:
        from muse_training.retraining.candidate import make_candidate

        while not job.dump_is_whole.exists():
            time.sleep(_POLL_SECONDS)
        code = make_candidate(job, echo)
    except KeyboardInterrupt:  # If the parent was killed, nobody else would until the next run.
        shutil.rmtree(job.dump.parent, ignore_errors=True)
        raise
    except Exception:  # A library that is interrupted may raise an error of its own.
        shutil.rmtree(job.dump, ignore_errors=True)
        raise
    sys.exit(code)


if __name__ == "__main__":
    run_to_exit(main)
