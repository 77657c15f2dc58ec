"""Teaching the page's models a word, listing their taught words, and removing one."""

import threading
from pathlib import Path
from typing import Any

from deixis.api.asking import model_with
from deixis.api.defaults import is_default
from deixis.api.taught_words import TaughtEntry, taught_words
from deixis.core.errors import DeixisError
from deixis.core.storage import location
from deixis.serving.runtime.predictor import is_remote
from deixis.serving.runtime.versions import find_saved_model, list_versions
from deixis.ui.form import ActionForm, with_upload_name
from deixis.ui.models import SIGNATURES, PageModels
from deixis.ui.pictures import check_decodes
from deixis.ui.wording import in_page_words


class Teaching:
    """The page's way to `deixis teach`."""

    def __init__(self, models: PageModels) -> None:
        self._models = models
        self._lock = threading.Lock()

    def words(self, _: ActionForm) -> dict[str, Any]:
        """Those of the models in use, and any others in the folder that the page teaches to."""
        words: dict[str, dict[str, Any]] = {}
        for in_use, entries in ((True, self._in_use()), (False, self._kept())):
            for each in entries:
                words.setdefault(each.word, {"word": each.word, "photos": each.photos, "in_use": in_use})
        return {"words": list(words.values()), "folder": str(self._models.teach_to)}

    def teach(self, form: ActionForm) -> dict[str, Any]:
        """Teaches those of the page's models that can learn, and goes on with their new versions."""
        # These load TensorFlow's Python package, which little else here needs.
        from deixis.api.teaching import teach
        from deixis.serving.export.taught_versions import can_be_taught

        skipped = []
        for upload in form.uploads:
            try:
                check_decodes(upload.path)
                upload.path.rename(upload.path.with_suffix(".jpg"))  # The bytes decide the format, not the name.
            except DeixisError as error:
                skipped.append(with_upload_name(error, upload.path, upload.filename))
        if len(skipped) == len(form.uploads):
            raise DeixisError(" ".join(skipped[:3]) or "Choose some photos of it first.")
        with self._lock:
            given = {task: each for task, each in self._models.given.items() if task not in self._models.trained}
            places = [model_with(SIGNATURES[task], model).reference for task, model in given.items()]
            if not (teachable := [place for place in places if can_be_taught(location(place))]):
                raise DeixisError(
                    "None of these models can be taught a word. The default models can. "
                    "A model of your own classes learns a new one from boxes, with Train."
                )
            taught = teach(form.uploads[0].path.parent, out=self._models.teach_to, word=form["word"], models=teachable)
            self._models.use_taught([each.model for each in taught])
        warnings = dict.fromkeys(in_page_words(warning) for each in taught for warning in each.warnings)
        return {"taught": taught, "skipped": skipped, "warnings": list(warnings)}

    def forget(self, form: ActionForm) -> dict[str, Any]:
        from deixis.api.teaching import forget

        word, out = form["word"], self._models.teach_to
        with self._lock:
            if knowers := [each.model for each in self._in_use() if each.word == word]:
                forget(word, out=out, models=knowers)
                self._models.use_taught([str(out / Path(each).parent.name) for each in knowers])
            elif any(each.word == word for each in self._kept()):
                forget(word, out=out)
        return self.words(form)

    def _in_use(self) -> list[TaughtEntry]:
        local = {task: each for task, each in self._models.in_use.items() if each and not is_remote(each)}
        return taught_words([find_saved_model(location(m), task) for task, m in local.items() if not is_default(m)])

    def _kept(self) -> list[TaughtEntry]:
        return taught_words([base for task in SIGNATURES if list_versions(base := self._models.teach_to / task)])
