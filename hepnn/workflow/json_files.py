"""The JSON files that a workflow names."""

import json
from typing import Any

import fsspec

from hepnn.core.errors import WorkflowError

MAX_BYTES = 500_000_000


def read_json(path: str) -> Any:
    """From a path or a URL, compressed or not."""
    try:
        with fsspec.open(path, compression="infer", expand=False) as stream:
            if len(content := stream.read(MAX_BYTES + 1)) > MAX_BYTES:
                raise WorkflowError(f"{path} is over {MAX_BYTES // 10**6} MB")
        return json.loads(content)
    except (OSError, EOFError, ImportError) as error:
        raise WorkflowError(f"can't read {path}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise WorkflowError(f"{path} isn't JSON: {error}") from None
