"""Random programs give the same result through `verify` and through the eager reference interpreter."""

from collections import Counter

import pytest
from gmpy2 import mpq

from tests.logic.differential import reference_mdps, reference_terms
from tests.logic.differential.grammar import RULES, TASK_RULES
from tests.logic.differential.programs import generate_program
from tests.logic.differential.reference_variables import Sampler
from verify import language
from verify.core.evaluation.evaluate import evaluate_statement
from verify.core.evaluation.values import OUT_OF_DOMAIN
from verify.logic.instances.instance import Instance

PROGRAM_COUNT, INSTANCE_COUNT = 4, 4
CASES = [(kind, template) for kind, templates in RULES.items() for template in templates]
CASES += [("number", template) for template in TASK_RULES]


def load_program(source, *implementations):
    """Execute `source` with the names of `verify.language` bound to the attributes of `implementations`."""
    namespace = {name: getattr(x, name) for x in implementations for name in language.__all__ if hasattr(x, name)}
    exec(source, namespace)
    return namespace["program"]


def run_reference(source, has_tasks, sampler, variable_names):
    """The expected name of the outcome. Records the program's number as the value of the variable `expected`."""
    program = load_program(source, reference_terms, reference_mdps, sampler)
    has_policy = any(name in source for name in ("abstract_policy", "V_lifted", "loss"))
    model = sampler.sample_tasks() if has_tasks else sampler.sample_setting(with_abstract_policy=has_policy)
    premise, number = program(model)
    sampler.values["expected"] = number.raw or 0
    if sampler.invalid_names & variable_names:  # only the variables that a statement uses belong to it
        return "EXCLUDED"
    if sampler.empty_range_names & variable_names:
        if premise.raw is False:
            raise reference_terms.UnspecifiedError("the reference does not track which formula uses the empty range")
        return "UNDEFINED"
    if premise.raw is False:
        return "UNMET"
    return "UNDEFINED" if None in (premise.raw, number.raw) else "HOLDS"


def build_statement(source, has_tasks):
    premise, number = load_program(source, language)(language.Tasks() if has_tasks else language.Setting())
    return language.given(premise).then(number == language.parameter("expected"))


def convert_table(table, is_numeric):
    if isinstance(table, list):
        return [convert_table(entry, is_numeric) for entry in table]
    return OUT_OF_DOMAIN if table is None else mpq(table) if is_numeric else table


def build_instance(statement, sampler):
    instance = Instance({sort: sampler.sizes[sort.name] for sort in statement.sorts if sort.kind != "block"})
    number_sort = statement.get_symbol("expected").sort
    for variable in statement.variables:
        instance[variable] = convert_table(sampler.values[variable.name], variable.sort is number_sort)
        if variable.role.name == "PARTITION":
            instance[variable.sort] = max(instance[variable]) + 1
    return instance


@pytest.mark.parametrize(("kind", "template"), CASES)
def test_evaluator_agrees_with_reference(kind, template):
    has_tasks, outcome_counts = template in TASK_RULES, Counter()
    for seed in range(PROGRAM_COUNT):
        source = generate_program(kind, template, seed, depth=seed % 3)
        statement = build_statement(source, has_tasks)
        for instance_index in range(INSTANCE_COUNT):
            sampler = Sampler(f"{source} {instance_index}")
            try:
                expected = run_reference(source, has_tasks, sampler, {v.name for v in statement.variables})
            except reference_terms.UnspecifiedError:
                continue
            actual = evaluate_statement(statement, build_instance(statement, sampler)).name
            assert actual == expected, f"seed={seed}\n{source}\nvalues={sampler.values}"
            outcome_counts[expected] += 1
    assert outcome_counts["HOLDS"], f"no number was compared: outcome_counts={outcome_counts}"
