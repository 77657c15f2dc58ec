"""Prints each box of a folder as Datumaro or Label Studio's SDK reads it. It runs in their own environment."""

import json
import sys
from pathlib import Path
from urllib.parse import unquote


def by_datumaro(folder, name):
    import datumaro

    dataset = datumaro.Dataset.import_from(str(folder), {"coco": "coco_instances"}.get(name, name))
    labels = dataset.categories()[datumaro.AnnotationType.label]
    for item in dataset:
        assert item.media.has_data
        boxes = (each for each in item.annotations if each.type == datumaro.AnnotationType.bbox)
        yield (
            Path(item.media.path).name,
            [[labels[b.label].name, *b.get_bbox(), b.attributes.get("score")] for b in boxes],
        )


def by_label_studio(folder):
    from label_studio_sdk.label_interface import LabelInterface

    interface = LabelInterface((folder / "label_config.xml").read_text())
    interface.validate()
    for task in (task for file in folder.glob("[a-z]*.json") for task in json.loads(file.read_text())):
        (labelled,) = task.get("predictions") or task["annotations"]
        assert interface.validate_task({"data": task["data"]})
        photo = folder / unquote(task["data"]["image"].partition("?d=")[2])
        assert photo.is_file()
        if labelled["result"]:
            assert (interface.validate_prediction if "predictions" in task else interface.validate_annotation)(labelled)
        boxes = []
        for each in labelled["result"]:
            sides, value = (each["original_width"], each["original_height"]) * 2, each["value"]
            box = [value[key] * side / 100 for key, side in zip(("x", "y", "width", "height"), sides, strict=True)]
            boxes.append([*value["rectanglelabels"], *box, each.get("score")])
        yield photo.name, boxes


if __name__ == "__main__":
    folder, name = Path(sys.argv[1]), sys.argv[2]
    print(json.dumps(dict(by_label_studio(folder) if name == "label-studio" else by_datumaro(folder, name))))
