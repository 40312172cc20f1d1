"""The schema of `assign`."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from hepnn.core.errors import suggestion
from hepnn.core.parents import MOST_DAUGHTERS, MOST_PARENTS, PARENT_OUTPUTS, Assignment, Parent
from hepnn.workflow.section import Formula, Name, Section, refusal

Daughters = Annotated[list[Formula], Field(min_length=1)]
Roles = dict[str, dict[str, str]]
"""For each of a parent's roles, its daughters' output names and true values."""


def _grouped(given: Any) -> Any:
    return [given] if isinstance(given, list) and given and isinstance(given[0], str) else given


class Assign(Section):
    """Finds each parent's daughters in a list."""

    source: Name = Field(alias="from")
    """The list: an entry of `particles`, or a collection. It has to be among the `inputs`."""
    parents: dict[Name, dict[Name, Formula | Daughters] | Daughters] = Field(
        min_length=1, max_length=MOST_PARENTS
    )
    """`{parent: {daughter: truth}}` for up to six parents of one to four daughters each. The
    daughters in a list are interchangeable. A truth is an index into the collection that the list
    comes from, or one of its particles; negative or missing where there is none."""
    interchangeable: Annotated[
        list[list[Name]], BeforeValidator(_grouped, json_schema_input_type=list[list[str] | str])
    ] = []
    """Groups of parents that can't be told apart, such as `[[t1, t2]]`."""

    def _roles(self, parent: str) -> Roles:
        given, roles = self.parents[parent], {}
        for role, truth in given.items() if isinstance(given, dict) else [("", given)]:
            start = f"{parent}_{role}" if role else parent
            listed = enumerate(truth) if isinstance(truth, list) else ()
            roles[role] = {f"{start}_{k}": text for k, text in listed} or {start: str(truth)}
        return roles

    def _first_alike(self, parent: str) -> str:
        group = next((group for group in self.interchangeable if parent in group), [parent])
        return next(name for name in self.parents if name in group)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        listed = [name for group in self.interchangeable for name in group]
        for name in listed:
            if name not in self.parents:
                message = f"'{name}' is no parent. {suggestion(name, self.parents)}"
                raise refusal(message, "interchangeable")
            if listed.count(name) > 1:
                raise refusal(f"'{name}' is listed twice", "interchangeable")
        texts: list[str] = []
        for name in self.parents:
            own, first = (self._roles(each) for each in (name, self._first_alike(name)))
            if not 1 <= sum(map(len, own.values())) <= MOST_DAUGHTERS:
                raise refusal("a parent has one to four daughters", "parents", name)
            if {r: len(x) for r, x in own.items()} != {r: len(x) for r, x in first.items()}:
                message = f"it is interchangeable with '{self._first_alike(name)}', so it needs "
                raise refusal(f"{message}the same daughters, under the same names", "parents", name)
            for role in own.keys() & set(PARENT_OUTPUTS):
                message = f"'{name}_{role}' is the parent's own; give the daughter another name"
                raise refusal(message, "parents", name)
            for text in (text for role in own.values() for text in role.values()):
                if text in texts:
                    raise refusal(f"'{text}' is the truth of two daughters", "parents", name)
                texts.append(text)
        return self

    @property
    def assignment(self) -> Assignment:
        parents = []
        for name in self.parents:
            own, first = self._roles(name), self._first_alike(name)
            daughters = tuple(tuple(own[role]) for role in self._roles(first))
            parents.append(Parent(name, daughters, list(self.parents).index(first)))
        return Assignment(self.source, tuple(parents))

    @property
    def truths(self) -> dict[str, str]:
        """By the daughters' output names."""
        roles = (role for name in self.parents for role in self._roles(name).values())
        return {name: text for role in roles for name, text in role.items()}
