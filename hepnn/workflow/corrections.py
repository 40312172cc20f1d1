"""The schema of an entry under `corrections`."""

import json
from typing import Any

from pydantic.json_schema import SkipJsonSchema

from hepnn.core.errors import WorkflowError, suggestion
from hepnn.workflow.json_files import read_json
from hepnn.workflow.section import Section, Text


class Correction(Section):
    """One correction of a correctionlib file. Expressions call it with its inputs, in order."""

    file: Text
    """A `.json` or `.json.gz`, relative to the workflow file."""
    name: str | None = None
    """The correction, or compound correction. Needed only if the file has several."""
    content: SkipJsonSchema[str | None] = None

    @classmethod
    def expand(cls, given: Any) -> Any:
        return given if isinstance(given, dict | Correction) else {"file": given}

    def read(self) -> None:
        """Keep this correction's part of the file as `content`, which is saved with a model."""
        try:
            whole = read_json(self.file)
            plain = {each["name"]: each for each in whole["corrections"]}
            compound = {each["name"]: each for each in whole.get("compound_corrections") or ()}
            names = [*plain, *compound]
            if self.name is None and len(names) != 1:
                raise WorkflowError(f"give the 'name' of one of these: {', '.join(names[:30])}")
            if (name := self.name or names[0]) not in names:
                raise WorkflowError(f"the file has no '{name}'. {suggestion(name, names)}")
            parts = compound[name]["stack"] if name in compound else [name]
            part = {
                "schema_version": whole["schema_version"],
                "corrections": [plain[each] for each in dict.fromkeys(parts)],
                "compound_corrections": [compound[name]] if name in compound else [],
            }
        except (KeyError, TypeError):
            raise WorkflowError(f"{self.file} isn't a file of correctionlib's") from None
        self.name, self.content = name, json.dumps(part, separators=(",", ":"))
