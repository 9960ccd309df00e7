"""End components and reachability in the transition graph, which determine the values at discount 1."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import compress

from verify.core.markov.choices import Choices
from verify.errors import NoValuesError


def find_strong_components(successors: Sequence[Sequence[int]]) -> Iterator[list[int]]:
    """Yield the strongly connected components in reverse topological order (iterative Tarjan's algorithm)."""
    finished = len(successors) + 1
    low_link = [0] * len(successors)
    stack: list[int] = []
    for root in range(len(successors)):
        if low_link[root]:
            continue
        stack.append(root)
        low_link[root] = 1
        path = [(root, 1, iter(successors[root]))]
        while path:
            node, depth, remaining = path[-1]
            for target in remaining:
                if not low_link[target]:
                    stack.append(target)
                    low_link[target] = len(stack)
                    path.append((target, len(stack), iter(successors[target])))
                    break
                if low_link[target] < low_link[node]:
                    low_link[node] = low_link[target]
            else:
                path.pop()
                if low_link[node] < depth:
                    low_link[path[-1][0]] = min(low_link[path[-1][0]], low_link[node])
                    continue
                component = stack[depth - 1 :]
                del stack[depth - 1 :]
                for member in component:
                    low_link[member] = finished
                yield component


class TransitionGraph:
    """A model's transition structure and reward signs. Choices are numbered by state, then action."""

    def __init__(self, size: int, state: Sequence[int], sign: Sequence[int], targets: Sequence[Sequence[int]]) -> None:
        self.size = size
        self.state, self.sign, self.targets = state, sign, targets  # per choice; the sign is that of its reward

    @staticmethod
    def from_choices(choices: Choices) -> TransitionGraph:
        all_choices = [choice for enabled_actions in choices for choice in enabled_actions.values()]
        return TransitionGraph(
            len(choices),
            [state for state, enabled_actions in enumerate(choices) for _ in enabled_actions],
            [(reward > 0) - (reward < 0) for reward, _ in all_choices],
            [[target for target, _ in row] for _, row in all_choices],
        )

    @cached_property
    def incoming_choices(self) -> list[list[int]]:
        """Per state, the choices that can lead to it."""
        incoming: list[list[int]] = [[] for _ in range(self.size)]
        for choice, targets in enumerate(self.targets):
            for target in targets:
                incoming[target].append(choice)
        return incoming

    def get_choices_by_reward_sign(self, sign: int) -> list[int]:
        """The choices whose reward has this sign."""
        return [choice for choice, reward_sign in enumerate(self.sign) if reward_sign == sign]

    def find_intra_component_choices(self, choices: Sequence[int]) -> list[int]:
        """Return the `choices` that stay within a strongly connected component of the subgraph that they induce."""
        successors: list[list[int]] = [[] for _ in range(self.size)]
        for choice in choices:
            successors[self.state[choice]] += self.targets[choice]
        component = {state: members[0] for members in find_strong_components(successors) for state in members}
        return [c for c in choices if all(component[target] == component[self.state[c]] for target in self.targets[c])]

    def find_closed_choices(self, choices: Iterable[int]) -> list[int]:
        """Return the largest subset of `choices` whose every target has a choice in the subset, in increasing order."""
        choice_state, retained, choice_counts = self.state, [False] * len(self.state), [0] * self.size
        for choice in choices:
            retained[choice] = True
            choice_counts[choice_state[choice]] += 1
        dead_ends = [state for state in range(self.size) if not choice_counts[state]]
        for target in dead_ends:
            for choice in filter(retained.__getitem__, self.incoming_choices[target]):
                retained[choice] = False
                choice_counts[state := choice_state[choice]] -= 1
                if not choice_counts[state]:
                    dead_ends.append(state)
        return list(compress(range(len(retained)), retained))

    def find_end_component_choices(self, sign: int) -> list[int]:
        """The choices that lie in an end component and whose reward has this sign."""
        retained: Sequence[int] = range(len(self.state))
        candidates = set(self.get_choices_by_reward_sign(sign))
        while candidates:
            inner = self.find_intra_component_choices(retained)
            if len(inner) == len(retained):
                break
            retained = self.find_closed_choices(inner) if candidates.intersection(inner) else []
            candidates.intersection_update(retained)
        return sorted(candidates)

    @cached_property
    def _zero_reward_choices(self) -> dict[int, int]:
        zero_reward = self.find_closed_choices(self.get_choices_by_reward_sign(0))
        return {self.state[choice]: choice for choice in reversed(zero_reward)}

    def get_zero_reward_choices(self) -> Mapping[int, int]:
        """Map each state that can stay on zero rewards indefinitely to a choice that does so."""
        return self._zero_reward_choices

    def compute_backward_reachability(
        self, goals: Iterable[int], allowed: Sequence[bool] | None = None
    ) -> dict[int, int | None]:
        """The states with a path to a goal, each with the first choice of a shortest one (None at a goal).

        If every state has a path, these choices reach a goal with probability 1.
        """
        policy: dict[int, int | None] = dict.fromkeys(goals)
        choice_state, queue = self.state, list(policy)
        for target in queue:
            for choice in self.incoming_choices[target]:
                if choice_state[choice] not in policy and (allowed is None or allowed[choice]):
                    policy[choice_state[choice]] = choice
                    queue.append(choice_state[choice])
        return policy

    def reject_positive_cycles(self, state_names: Sequence[str] | None = None) -> None:
        """Raise NoValuesError if an end component has a positive reward."""
        if choices := self.find_end_component_choices(1):
            reason = "can gain a positive reward infinitely often, so its total may diverge"
            raise _make_no_values_error(self.state[choices[0]], state_names, reason)

    def find_proper_policy(self, state_names: Sequence[str] | None = None) -> dict[int, int | None]:
        """Return a choice per state that reaches a zero-reward end component with probability 1.

        The choice is None where a state can already stay on zero rewards. Raises NoValuesError if V* is undefined.
        """
        self.reject_positive_cycles(state_names)
        policy = self.compute_backward_reachability(self.get_zero_reward_choices())
        if len(policy) < self.size:
            failing_state = next(state for state in range(self.size) if state not in policy)
            reason = "never reaches a zero-reward end component, so its total diverges"
            raise _make_no_values_error(failing_state, state_names, reason)
        return policy


def _make_no_values_error(state: int, state_names: Sequence[str] | None, reason: str) -> NoValuesError:
    name = repr(state_names[state]) if state_names else state
    return NoValuesError(f"At discount 1, state {name} {reason}. Use a discount below 1.")
