"""Photos of coloured squares, and real SavedModels, built by hand, that know a box by the colour at its centre.

Their answers can be worked out on paper, so tests can say exactly what a command must write.
"""

from PIL import Image, ImageDraw

PALETTE = {"red": (255, 0, 0), "green": (0, 160, 0), "blue": (0, 0, 255), "white": (255, 255, 255)}
SLOTS = [[10, 20, 40, 40], [60, 20, 40, 40], [110, 20, 40, 40]]
SIZE = (160, 80)


def draw(path, *colours, orientation=1):
    """A square in each slot, from the left, as a viewer shows the photo."""
    photo = Image.new("RGB", SIZE, "white")
    for (x, y, width, height), colour in zip(SLOTS, colours, strict=False):
        ImageDraw.Draw(photo).rectangle([x, y, x + width, y + height], PALETTE[colour])
    exif = Image.Exif()
    exif[0x0112] = orientation
    path.parent.mkdir(parents=True, exist_ok=True)
    (photo.rotate(90, expand=True) if orientation == 6 else photo).save(path, "PNG", exif=exif)
    return path


def phrase(colour):
    return f"the {colour} square on white"


def save_models(folder, with_phrases=False):
    """`served/` has a refexp model with `checks` and a captioner. `plain` has neither `checks` nor a detector,
    and as a listener it takes red for blue and blue for red.

    `reading` has the outputs that say how a phrase was read. It does not understand "wug", nor an HTML element.
    `puzzled` does not understand "white" instead, which is in each of the speakers' phrases.

    `with_phrases` saves only `naming`, with the real describer."""
    import tensorflow as tf

    from deixis.models.few_shot.table import TaughtTable

    taught = TaughtTable()
    names = list(PALETTE)
    specs = {
        "image_bytes": ([1], tf.string),
        "texts": ([1, None], tf.string),
        "boxes": ([1, None, 4], tf.float32),
        "num_boxes": ([1], tf.int32),
        "num_targets": ([1], tf.int32),
        "nouns": ([1, None], tf.string),
    }

    def encode(image_bytes, boxes):
        centres = tf.cast(boxes[:, :2] + boxes[:, 2:] / 2, tf.int32)[:, ::-1]
        photo = tf.io.decode_png(image_bytes, 3)
        # The real decoder would read the EXIF turn, but takes seconds to trace and to load.
        upright = tf.cond(tf.shape(photo)[1] > SIZE[1], lambda: photo, lambda: tf.transpose(photo[::-1], [1, 0, 2]))
        pixels = tf.cast(tf.gather_nd(upright, centres), tf.int32)
        return tf.argmin(tf.reduce_sum(tf.abs(pixels[:, None] - list(PALETTE.values())), -1), -1)

    def listen(texts, colours, heard):
        named = tf.stack([tf.strings.regex_full_match(texts, f".*{name}.*") for name in heard[:3]], -1)
        fits = tf.gather(tf.pad(tf.cast(named, tf.float32), [[0, 0], [0, 1]]), colours, axis=1)
        odds = (1 + 17 * fits) * tf.cast(texts != "", tf.float32)[:, None]
        return tf.math.divide_no_nan(odds, tf.reduce_sum(odds, 1, keepdims=True)), tf.reduce_max(fits, 1)

    def listener(heard):
        def locate(image_bytes, texts, boxes, num_boxes):
            scores, match = listen(texts, encode(image_bytes, boxes), heard)
            close = scores >= tf.reduce_max(scores, 1, keepdims=True)
            unknown = tf.where(tf.strings.regex_full_match(texts, ".*wug.*"), "wug", "")
            return {"scores": scores, "match": match, "within_margin": close, "rivals": close, "unknown_words": unknown}

        return locate

    def speaker(has_checks):
        def describe(image_bytes, boxes, num_boxes, num_targets):
            colours = encode(image_bytes, boxes)
            texts = tf.gather([*map(phrase, names[:3]), ""], colours)
            texts = tf.where(tf.range(num_boxes) < num_targets, texts, "")
            scores, _ = listen(texts, colours, names)
            clarity = tf.linalg.diag_part(scores)
            return {"texts": texts, "log_probs": -clarity, "clarity": clarity} | (
                {"checks": scores} if has_checks else {}
            )

        return describe

    def detect(image_bytes):
        slots = tf.constant(SLOTS, tf.float32)
        boxes = slots[encode(image_bytes, slots) != names.index("white")]
        count = tf.shape(boxes)[0]
        return {"boxes": boxes, "num_boxes": count, "labels": tf.fill([count], "kite"), "confidences": tf.ones([count])}

    def find(image_bytes, texts):
        found = detect(image_bytes)
        return found | listener(names)(image_bytes, texts, found["boxes"], found["num_boxes"])

    def reader(strange_word):
        def locate(image_bytes, texts, boxes, num_boxes):
            def has(pattern):
                return tf.strings.regex_full_match(texts, f".*({pattern}).*")

            heard = listener(names)(image_bytes, texts, boxes, num_boxes)
            element = tf.strings.regex_replace(texts, "^[^<]*|[^>]*$", "")
            unknown = tf.where(has(strange_word), strange_word, element)
            is_plural, match = has("squares"), tf.where(unknown == "", heard["match"], 0.0)
            colour = tf.strings.regex_replace(texts, ".*(red|green|blue).*|.*", r"\1")
            reading = tf.where(is_plural, "each ", "the ") + colour + " square"
            return heard | {
                "match": match,
                "fits": tf.cast(heard["within_margin"], tf.float32) * match[:, None],
                "rivals": heard["rivals"] & (~is_plural | has("two"))[:, None],
                "unknown_words": unknown,
                "is_understood": unknown == "",
                "is_plural": is_plural,
                "reading": tf.where(colour == "", "", reading),
            }

        def find(image_bytes, texts):
            found = detect(image_bytes)
            return found | locate(image_bytes, texts, found["boxes"], found["num_boxes"])

        return locate, find

    def phrases(image_bytes, boxes, num_boxes, num_targets, nouns):
        from deixis.models.refexp.grounding.describer import Describer
        from deixis.models.refexp.grounding.knowledge import knowledge_of_nouns
        from deixis.serving.export.refexp import phrase_outputs

        size = tf.constant(SIZE, tf.float32)
        return phrase_outputs(Describer().phrases(boxes, size, knowledge_of_nouns(nouns), num_targets, False))

    def caption(image_bytes):
        colour = tf.gather(names, encode(image_bytes, tf.constant(SLOTS[:1], tf.float32)))
        text = tf.strings.join(
            ["=a <b>", colour[0], "</b> square", tf.strings.reduce_join(" or " + taught.texts("word"))]
        )
        return {"captions": text, "log_probs": tf.zeros([]), "concepts": colour, "concept_scores": tf.ones([1])}

    def traced(function):
        def one_row(*tensors):
            return {name: output[None] for name, output in function(*(each[0] for each in tensors)).items()}

        inputs = function.__code__.co_varnames[: function.__code__.co_argcount]
        return tf.function(one_row, autograph=False).get_concrete_function(
            *(tf.TensorSpec(*specs[name], name) for name in inputs)
        )

    models = {
        "served/refexp/1": [listener(names), speaker(has_checks=True), detect, find],
        "served/caption/1": [caption],
        "reading": [*reader("wug"), speaker(has_checks=True), detect],
        "puzzled": [reader("white")[0]],
        "plain": [listener(["blue", "green", "red"]), speaker(has_checks=False)],
    }
    naming = {"naming": [listener(names), speaker(has_checks=True), detect, phrases]}
    for name, functions in (naming if with_phrases else models).items():
        root = tf.Module()
        root.table = taught.table if caption in functions else None
        tf.saved_model.save(root, str(folder / name), {each.__name__: traced(each) for each in functions})
    return folder
