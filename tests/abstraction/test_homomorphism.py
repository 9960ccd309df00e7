import json
import random
from collections import Counter
from fractions import Fraction

import pytest

from verify import coarsest, load, solve
from verify.cli.abstract import abstract_model
from verify.mdp.labels import enumerate_partitions


def generate_model(seed):
    generator = random.Random(seed)
    size = generator.randint(2, 7)
    table = {
        state: {
            action: [(Fraction(1, len(targets)), target, reward) for target in targets]
            for action in generator.sample(range(3), generator.randint(1, 2))
            for targets, reward in [
                (generator.choices(range(size), k=generator.randint(1, 2)), generator.random() < 0.2)
            ]
            for reward in [int(reward)]
        }
        for state in range(size)
    }
    return load(table, "1/2")


def is_homomorphism(mdp, labels):
    images = {}
    for state, choices in enumerate(mdp.choices):
        image = set()
        for reward, row in choices.values():
            masses = Counter()
            for target, probability in row:
                masses[labels[target]] += probability
            image.add((reward, tuple(sorted(masses.items()))))
        if images.setdefault(labels[state], image) != image:
            return False
    return True


def test_partition_equals_brute_force_and_preserves_values():
    coarser_count = 0
    for seed in range(150):
        mdp = generate_model(seed)
        expected = min((p for p in enumerate_partitions(len(mdp.states)) if is_homomorphism(mdp, p)), key=max)
        actual = coarsest(mdp, "homomorphism")
        assert actual.partition.block.tolist() == expected, seed
        values = list(solve(actual.abstract).values.values())
        assert [values[block] for block in expected] == list(solve(mdp).values.values())
        coarser_count += 1 < actual.size < coarsest(mdp, "model").size
    assert coarser_count > 10


@pytest.mark.parametrize("length", [3, 1000])
def test_mirror_images_merge(length):
    def step(state, action):
        return [(1, max(-length, min(length, state + action)), int(abs(state) == length))]

    assert coarsest(load(step, "1/2", start=[0], actions=[-1, 1]), "homomorphism").size == length + 1


def test_written_image_has_the_ground_values(tmp_path, capsys):
    path = tmp_path / "model.csv"
    path.write_text("s,a,next,p,r\nx,a,x,1,1\nx,b,y,1,0\ny,a,x,1,0\ny,b,y,1,1\n")
    options = ["--discount", "1/2", "--type", "homomorphism", "--write", str(tmp_path / "image.json"), "--json"]
    abstract_model([str(path), *options], standalone_mode=False)
    assert json.loads(capsys.readouterr().out)["abstractions"]["homomorphism"]["blocks"] == [["x", "y"]]
    assert solve(load(tmp_path / "image.json")).values == {"x": 2}
