"""What can be known of a model without loading it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from google.protobuf.message import DecodeError

from deixis.formats.errors import DeixisError
from deixis.formats.files import digest_of, file_digest
from deixis.formats.photos import list_files
from deixis.formats.storage import absolute, in_bucket
from deixis.serving import protos
from deixis.serving.folders import find_saved_model
from deixis.serving.predictor import is_remote
from deixis.serving.tensors import Signature, read_signatures


@dataclass(frozen=True)
class ModelFacts:
    reference: str
    """For `open_model`. A local one names the version that was the newest, so it stays the same model."""
    identity: str
    """Changes when the model's answers may: with its files, or with the versions that its server has."""
    signatures: Mapping[str, Signature]


def inspect_model(reference: str | Path, default_name: str) -> ModelFacts:
    if is_remote(reference) or ("://" in str(reference) and not in_bucket(reference)):
        return _inspect_served(str(reference), default_name)
    folder = find_saved_model(absolute(reference), default_name)
    graph = folder / "saved_model.pb"
    try:
        graphs = protos.SavedModel.FromString(graph.read_bytes()).meta_graphs
    except DecodeError as error:
        raise DeixisError(f"{graph} is damaged ({error}). Export the model again.") from error
    # The variables' index holds a checksum of each.
    files = [graph, *(path for path in list_files(folder) if path.suffix == ".index" or path.parent.name == "assets")]
    definitions = {name: each for served in graphs for name, each in served.signature_def.items()}
    return ModelFacts(str(folder), digest_of(*map(file_digest, files)), read_signatures(definitions))


def _inspect_served(url: str, default_name: str) -> ModelFacts:
    from deixis.serving.client import Client

    with Client.from_url(url, default_name) as client:
        signatures = client.signatures()
        versions = sorted(number for number, state in client.versions().items() if state == "AVAILABLE")
    return ModelFacts(url, digest_of(url, versions), signatures)
