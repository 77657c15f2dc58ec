"""Scoring a captioner or COCO caption results on a data set, for `deixis evaluate --captions`."""

from collections.abc import Sequence

from deixis.api.asking import model_for
from deixis.api.captioning import caption_one
from deixis.api.evaluating import Evaluation, Scope, entries_table, for_each_photo
from deixis.evaluation.caption_scores import caption_table, f1_table, score_captions
from deixis.evaluation.result_files import count_entries
from deixis.formats.captions import read_captions
from deixis.formats.coco import read_caption_results, write_caption_results
from deixis.formats.concepts import new_concept, words_meant
from deixis.formats.storage import location


def evaluate_captions(scope: Scope, words: Sequence[str]) -> Evaluation:
    photos = scope.photos(read_captions, "caption")
    counts: dict[str, int] = {}
    if scope.results:
        given = {str(photo): text for photo, text in read_caption_results(scope.results).items()}
        captions = {photo.id: given[str(photo.id)] for photo in photos if str(photo.id) in given}
        counts = count_entries({str(photo.id) for photo in photos}, set(given))
    else:
        model = model_for(scope.model, "caption", "caption", many_requests=True)
        answered = for_each_photo(photos, lambda photo: caption_one(model, location(photo.path)).text)
        photos, captions = [photo for photo, _ in answered], {photo.id: text for photo, text in answered}
    if scope.write:
        write_caption_results(scope.write, captions)
    concepts = [new_concept(word.lower()) for word in words_meant(words)]
    scores, split = score_captions(captions, photos, concepts, meteor=True), photos[0].split
    tables = [caption_table(f"Captions on {split}", {"all": scores}), f1_table("Words", {"F1": scores})]
    return Evaluation({"split": split, "scores": scores, **counts}, [*tables, entries_table(counts)])
