"""Why a download from Hugging Face failed. Its client wraps most causes in one error that blames the connection."""

import errno
import os
import re
from collections.abc import Iterator

from deixis.core.errors import reason

_PROXY_VARIABLES = ("ALL_PROXY", "HTTPS_PROXY", "HTTP_PROXY")
_FOLDER_FAULTS = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EEXIST, errno.ENOENT, errno.ENOSPC)


def hub_fault(error: BaseException) -> str:
    """The cause and its mend, in sentences."""
    from huggingface_hub import constants, errors

    causes = list(_causes(error))
    if constants.HF_HUB_OFFLINE:
        return (
            f"HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE forbids downloads, and they are not in {constants.HF_HUB_CACHE}. "
            "Unset it."
        )
    for cause in causes:
        if isinstance(cause, OSError) and cause.errno in _FOLDER_FAULTS and cause.filename:
            return (
                f"{cause.filename} can't be used ({reason(cause)}). Downloads go to {constants.HF_HUB_CACHE}: "
                "set HF_HOME, or HF_HUB_CACHE if that is set, to a folder that you can write to."
            )
    if isinstance(error, errors.GatedRepoError | errors.RepositoryNotFoundError):
        return "There is no such repository, or it needs a token. Check the name, and HF_TOKEN."
    proxies = " and ".join(name for name in sorted(os.environ) if name.upper() in _PROXY_VARIABLES and os.environ[name])
    said = next((cause for cause in reversed(causes) if str(cause).strip()), error)
    # A proxy's address may hold a password.
    words = re.sub(r"//[^/\s]*@", "//", " ".join(str(said).split()))
    if isinstance(said, ImportError) and "socks" in words.lower():
        return f"The SOCKS proxy in {proxies or 'your settings'} needs a package. Run: pip install socksio"
    suspects = ["the name", "the connection"]
    suspects += [f"the proxy in {proxies}"] * bool(proxies) + ["HF_ENDPOINT"] * ("HF_ENDPOINT" in os.environ)
    return f"The cause: {type(said).__name__}: {words}\nCheck {', '.join(suspects[:-1])} and {suspects[-1]}."


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """From the outermost inwards, as a traceback would show them."""
    while error:
        yield error
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
