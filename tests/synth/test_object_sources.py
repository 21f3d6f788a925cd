import torch

from coalray.synth.object_sources import BatchedDrawer


def test_images_are_drawn_in_batches_and_each_is_handed_out_once():
    batches = []

    def draw_batch(count, seed):
        batches.append((count, seed))
        return 1000 * seed + torch.arange(count)

    drawer = BatchedDrawer(draw_batch)
    images = [drawer.draw(1, seed).item() for seed in range(40)]
    assert batches == [(32, 0), (32, 32)]
    assert len(set(images)) == 40
    drawer.clear()
    assert [drawer.draw(1, seed).item() for seed in range(40)] == images
