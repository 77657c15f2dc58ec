"""Writes YOLO11n and RF-DETR-N as ONNX files into the folder that it is given. It needs `peer.lock`.

Their weights are random, which changes no tensor's shape.
"""

import os
import sys
from pathlib import Path

os.environ |= {"YOLO_OFFLINE": "true", "HF_HUB_OFFLINE": "1"}

import torch
from rfdetr import RFDETRNano
from ultralytics.nn.tasks import DetectionModel

folder = Path(sys.argv[1])
yolo = DetectionModel("yolo11n.yaml", verbose=False).eval().fuse(verbose=False)
yolo.model[-1].export, yolo.model[-1].format = True, "onnx"
torch.onnx.export(yolo, torch.zeros(1, 3, 640, 640), folder / "YOLO11n.onnx", dynamo=False, opset_version=18)
Path(RFDETRNano(pretrain_weights=None, device="cpu").export(output_dir=str(folder))).rename(folder / "RF-DETR-N.onnx")
