"""Models of timm and torchvision, and a recurrent one that reads images."""

from typing import Any

import torch

from tenon.suite.export import inputs
from tenon.suite.export.inputs import Inputs
from tenon.suite.export.network import Network
from tenon.suite.families import Family, Settings

# Twice the usual stride, so that the last feature map has more than one pixel.
TINY_IMAGE = 64
# Few boxes survive, so that near ties between their scores are unlikely.
TINY_DETECTOR = {
    "min_size": 64,
    "max_size": 96,
    "rpn_pre_nms_top_n_test": 60,
    "rpn_post_nms_top_n_test": 20,
    "box_detections_per_img": 10,
}
DETECTOR_CLASSES = 4


def build_timm(family: Family, settings: Settings, is_full: bool) -> Network:
    import timm

    model = timm.create_model(**{"model_name": family.architecture} | settings)
    channels, size, _ = model.pretrained_cfg["input_size"]
    if family.task == "image":
        size = settings.get("img_size", size)
        return Network(model, inputs.fixed_image(channels, size, size), _classify)
    return Network(model, inputs.image(channels, size if is_full else TINY_IMAGE), _classify)


def download_timm(name: str) -> Network:
    import timm

    model = timm.create_model(name, pretrained=True)
    channels, height, width = model.pretrained_cfg["input_size"]
    if model.pretrained_cfg.get("fixed_input_size"):
        return Network(model, inputs.fixed_image(channels, height, width), _classify)
    return Network(model, inputs.image(channels, height), _classify)


def build_detector(family: Family, settings: Settings, is_full: bool) -> Network:
    from torchvision.models import detection, get_model

    if is_full:
        model = get_model(family.architecture, weights=None, weights_backbone=None, **settings)
    else:
        width = settings["width"]
        backbone = torch.nn.Sequential(torch.nn.Conv2d(3, width, 8, 8), torch.nn.ReLU())
        backbone.out_channels = width
        model = detection.FasterRCNN(
            backbone,
            rpn_anchor_generator=detection.rpn.AnchorGenerator(((16, 32),), ((0.5, 2.0),)),
            box_head=detection.faster_rcnn.TwoMLPHead(width * 7 * 7, width),
            box_predictor=detection.faster_rcnn.FastRCNNPredictor(width, DETECTOR_CLASSES),
            **TINY_DETECTOR,
        )
    return Network(model, inputs.single_image(model.transform.min_size[0]), _detect)


def build_recogniser(settings: Settings) -> Network:
    return Network(Recogniser(**settings), inputs.image(1, 32), _classify)


class Recogniser(torch.nn.Module):  # type: ignore[misc]
    """Reads a line of text: pools its height away, and runs an LSTM along its width."""

    def __init__(self, width: int, letters: int = 37) -> None:
        super().__init__()
        self.features = torch.nn.Sequential(
            torch.nn.Conv2d(1, width, 3, padding=1), torch.nn.ReLU(), torch.nn.MaxPool2d(2)
        )
        self.lstm = torch.nn.LSTM(width, width, bidirectional=True, batch_first=True)
        self.head = torch.nn.Linear(2 * width, letters)

    def forward(self, image: Any) -> Any:
        columns = self.features(image).permute(0, 3, 1, 2)
        pooled = torch.nn.functional.adaptive_avg_pool2d(columns[..., None].flatten(0, 1), 1)
        return self.head(self.lstm(pooled.reshape(columns.shape[:3]))[0])


def _classify(model: Any, named: Inputs) -> tuple[Any, ...]:
    return (model(*named.values()),)


def _detect(model: Any, named: Inputs) -> tuple[Any, ...]:
    [found] = model(list(named.values()))
    return found["boxes"], found["scores"], found["labels"]
