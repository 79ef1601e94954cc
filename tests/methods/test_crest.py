import torch
import torch.nn.functional as F
from by_hand import batch, build, close, features, guess, last_stage, logits_of, run_at
from toy_features import LABELED, POOL, feature_setup

from tailwise.training.loop import train


def test_the_most_confident_of_the_worked_example_are_promoted():
    _, part = build("crest")
    predicted = torch.tensor([0] * 500 + [1] * 120 + [2] * 20)
    rows, labels = part.promoted(F.one_hot(predicted) * torch.linspace(1, 5, 640)[:, None])
    assert rows.tolist() == [*range(500 - 232, 500), *range(620 - 80, 620), *range(620, 640)]
    assert torch.equal(labels, predicted[rows])


def test_promotions_do_not_accumulate_and_leave_the_labels_alone():
    trainer, _ = train(feature_setup("crest"))
    rows, labels = trainer.labeled
    assert sum(LABELED) < len(rows) == len(rows.unique()) < sum(LABELED) + sum(POOL)
    assert torch.equal(labels[: sum(LABELED)], trainer.labels)


def test_a_generation_starts_from_fresh_weights():
    trainer, _ = train(feature_setup("crest"), until=8)
    assert trainer.method.head.weight.any()
    trainer.prepare()
    assert trainer.stage.name == "generation 2"
    assert not trainer.method.head.weight.any() and not trainer.state.average.encoder.mix.any()


def test_alignment_of_the_worked_example_in_the_first_and_last_generation():
    method, part = build("crestplus")
    for generation, expected in {0: [0.4839, 0.3871, 0.1290], 4: [0.3027, 0.4421, 0.2552]}.items():
        part.enter(run_at(method, generation))
        for _ in range(128):
            method.observe(batch(method, weak=features(logits_of([[0.8, 0.15, 0.05]]))), last_stage(method))
        close(guess(method, batch(method, weak=features(logits_of([[0.6, 0.3, 0.1]])))).probs, [expected])


def test_a_single_generation_aligns_to_the_prior_itself():
    method, part = build("crestplus", {"crest.generations": 1})
    part.enter(run_at(method, 0))
    close(part.target, [0.7143, 0.2143, 0.0714])
