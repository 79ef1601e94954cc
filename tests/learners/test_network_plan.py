from tailwise.learners.network_plan import plan_network

TWO_CORES, GPU = 126e9, 8e12


def test_more_time_or_a_faster_device_buys_more_steps_and_then_more_pixels():
    usual, minutes, hour = (plan_network(20_000, TWO_CORES, seconds, 0, None) for seconds in (None, 300, 2000))
    assert (usual.side, minutes.side, hour.side) == (96, 96, 128)
    assert usual.steps < minutes.steps < hour.steps and usual.pool < hour.pool
    assert plan_network(20_000, GPU, None, 0, None).side == 160


def test_a_few_images_are_not_trained_on_for_long_unless_the_user_asks():
    assert plan_network(100, TWO_CORES, None, 0, None).steps == 250
    asked = plan_network(100, TWO_CORES, None, 64, 900)
    assert (asked.side, asked.steps) == (64, 900)
