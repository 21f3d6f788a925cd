import torch

from coalray.config.overrides import resolve
from coalray.data.demo import draw_demo
from coalray.data.storage import open_folder
from coalray.data.survey import survey
from coalray.detector.batches import PhotoBank, collate
from coalray.detector.export import export
from coalray.detector.loss import multibox_loss
from coalray.detector.network import TMRCSSD


def overfit(path):
    draw_demo(open_folder(path / "photos"), photos=4)
    data, settings = survey(open_folder(path / "photos")), resolve("smoke").detector
    torch.manual_seed(0)
    network = TMRCSSD(settings, len(data.classes), (96, 64))
    bank = PhotoBank(data.samples(data.photos), data.classes, network.size)
    images, targets = collate(bank.take(list(range(4))), torch.device("cpu"))
    optimizer = torch.optim.Adam(network.parameters(), 0.01, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 150)
    for step in range(150):
        # With four images, BatchNorm's running variance differs much from the batch's own.
        network.train(step < 80)
        optimizer.zero_grad()
        sum(multibox_loss(*network(images), network.anchors, targets)).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimizer.step()
        schedule.step()
    folder = open_folder(path / "model")
    export(network, settings, data.classes, folder).save(folder)
    return path / "model", path / "photos"
