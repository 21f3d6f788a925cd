import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from coalray.config.overrides import resolve
from coalray.data.demo import draw_demo
from coalray.data.index import index_dataset
from coalray.detector.export import export
from coalray.detector.models.tmrc_ssd.network import TMRCSSD
from coalray.detector.targets import Targets
from coalray.inference.detector import Detector
from coalray.inference.preprocessing import Preprocessing
from coalray.inference.scorer import evaluate
from coalray.store.address import open_folder

PREPROCESSING = Preprocessing(width=96, height=96, fit="pad")


def overfit(path, overrides=None):
    draw_demo(open_folder(path / "photos"), photos=4)
    data, settings = (
        index_dataset(open_folder(path / "photos")),
        resolve("smoke", overrides).detector,
    )
    torch.manual_seed(0)
    network = TMRCSSD(settings, len(data.classes), PREPROCESSING.size)
    files = [data.read(photo) for photo in data.photos]
    images = (
        torch.tensor(np.stack([PREPROCESSING.preprocess(f).pixels for f in files]))
        .movedim(-1, 1)
        .float()
    )
    rows = [
        [[*np.divide(i.box, p.width), data.classes.index(i.label) + 1] for i in p.objects]
        for p in data.photos
    ]
    table = pad_sequence([torch.tensor(own).float().view(-1, 5) for own in rows], batch_first=True)
    targets = Targets(table[..., :4], table[..., 4].long())
    optimizer = torch.optim.Adam(network.parameters(), 0.01, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 150)
    for step in range(150):
        # With four images, BatchNorm's running variance differs much from the batch's own.
        network.train(step < 80)
        optimizer.zero_grad()
        sum(network.heads.loss(*network(images), targets)).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimizer.step()
        schedule.step()
    folder = open_folder(path / "model")
    card = export(network, settings, data.classes, PREPROCESSING, files, folder)
    card.save(folder)
    card.calibration = evaluate(Detector.load(folder), data, data.photos).calibration()
    card.thresholds = card.calibration.balanced()
    card.save(folder)
    return path / "model", path / "photos"
