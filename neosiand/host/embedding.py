"""The embedding model's files, and the libraries that run it."""

import os
from importlib.util import find_spec

from neosiand.protocol.address import Home
from neosiand.protocol.errors import Refusal

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
NETWORK, TOKENIZER = FILES = ("onnx/model_quantized.onnx", "tokenizer.json")
LIBRARIES = ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")


def own_folder(home: Home) -> str:
    """Where the model is fetched to, and what is derived from any model is kept."""
    return f"{home.work}/model"


def has_libraries() -> bool:
    return all(map(find_spec, LIBRARIES))


def check_libraries() -> None:
    if not has_libraries():
        hint = "run `make install` in neosiand's folder, or `pip install '.[semantic]'` there"
        raise Refusal("agent_configuration_error", "search by meaning needs the `semantic` extra", hint)


def missing_files(folder: str) -> list[str]:
    return [name for name in FILES if not os.path.isfile(f"{folder}/{name}")]


def fetch(folder: str) -> None:
    check_libraries()
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import hf_hub_download

    try:
        for name in missing_files(folder):
            hf_hub_download(REPOSITORY, name, local_dir=folder, token=False)
    except Exception as error:  # the hub's own, its HTTP client's, or the disk's
        hint = f"try again, or put {' and '.join(FILES)} in a folder and run `neosianctl semantic on --model DIR`"
        raise Refusal("agent_configuration_error", f"{REPOSITORY} could not be fetched: {error}", hint) from error
