"""Takes paths, addresses and credentials out of a name. Programs put them into annotations, and compilers into kernels.

It goes by patterns. Each is as wide as the names of layers allow, which look much like paths and ports.
"""

from __future__ import annotations

import re
from functools import lru_cache

from layerbook.model.credentials import without_credentials
from layerbook.model.families import known_family

_SIGN = re.compile(r"[/\\@]|:\d|\d\.\d")  # of a path or an address. Most names have none
_END = r"""\s"'<>|;,()\[\]{}"""  # what ends a path within a name
_PART = rf"[^{_END}/\\]"
# A folder's name may hold a space, as in `C:\Users\Ada Lovelace\`.
_FOLDERS_AND_FILE = rf"(?:{_PART}+(?: (?!-){_PART}+)?[/\\]+)*{_PART}*"
_FILE = re.compile(
    r"(?i)[^/\\]*\.(?:py|ipynb|cuh?|cc|cpp|c|h|hpp|rs|so|json|jsonl|ya?ml|txt|csv|parquet|arrow|tar|gz|zip|jpe?g|png|wav"
    r"|mp4|bin|pth?|ckpt|pkl|np[yz]|h5|safetensors|gguf|onnx|engine|tfrecords?)(?::\d+)*:?"
)

_URL = re.compile(r"""(?i)(?<![a-z0-9])[a-z][a-z0-9+]{0,20}://[^\s"'<>]*[^\s"'<>)\]},;.]""")
_LOGIN = re.compile(rf"(?<![\w.-])[\w.-]+(?::[^\s@:/]+@[\w.-]+(?::\d+)?(?:/[^{_END}]*)?|@[\w.-]+:[/~][^{_END}]*)")
# Not any word after the last dot: `x@self.weight` is a product.
_DOMAIN = r"\.(?:[a-z]{2,3}|[A-Z]{2,3}|info|cloud|tech|email|corp|local|internal|cluster|example|test|invalid)"
_E_MAIL = re.compile(rf"(?<![\w.+-])[\w.+-]+@[\w.-]+{_DOMAIN}(?![\w-]|\.\w)")
_IP_ADDRESS = re.compile(
    r"(?<![A-Za-z\d./])\d{1,3}(?:\.\d{1,3}){3}:\d{2,5}(?!\.?\d)"
    r"|(?<![\w./])(?:10\.\d+|192\.168|172\.\d\d)\.\d+\.\d+(?!\.?\w)"
    r"|\[[\da-f]{0,4}(?::[\da-f]{0,4}){2,7}\]:\d{2,5}\b"
)
_HOST_AND_PORT = re.compile(r"(?<![A-Za-z0-9.-])(?P<host>[A-Za-z][A-Za-z0-9.-]*):(?P<port>[1-9]\d{1,4})(?!\w|[.:]\d)")
_LIKE_A_HOST = re.compile(r"(?i)[\d.-]|host|node|server|master|worker|box")
_USUAL_PORTS = (443, 2222, 3306, 5432, 6379, 8080, 8265, 8443, 8888, 12355, 27017, 29400, 29500, 50051)
_LEAST_FREE_PORT, _SIZES_GO_BY = 1024, 256

_PLAIN_PATH = re.compile(rf"(?<![\w\\])(?:[A-Za-z]:[/\\]+|\\\\+(?=\w)|~[\w.-]*/){_FOLDERS_AND_FILE}")
_BELOW_ROOT = rf"/+{_FOLDERS_AND_FILE}"
# After a space or the like, or after a compiler's option, as in `-I/opt/include`.
_FROM_ROOT = re.compile(rf"(?:(?<![\w.)\]>*…])|(?<=(?<!\w)-[A-Za-z])|(?<=-isystem))/(?P<root>{_PART}+){_BELOW_ROOT}")
_HOMES = ("home", "Users")
_USUAL_ROOTS = re.compile(
    r"(?:home|root|mnt|media|tmp|var|opt|usr|srv|etc|nfs|lustre|gpfs|fsx|efs|ceph|raid|scratch|data|datasets?|work"
    r"|vast|weka|beegfs|nas|workspace|projects?|checkpoints?|storage|shared?|cluster|global|private|users?|Users|Volumes)\w{0,3}"
)
_JOINED_TO_A_WORD = re.compile(rf"(?<=\w)/(?P<root>{_USUAL_ROOTS.pattern}){_BELOW_ROOT}")
_AFTER_AN_UNDERSCORE = re.compile(rf"(?<=_)/(?P<root>{_PART}+){_BELOW_ROOT}")
# Roots of no file system: a model's own modules, TensorFlow's devices, and a server's routes.
_OTHER_ROOTS = re.compile(
    r"(?:model|\w*(?:en|de)coder|backbone|transformer|features|head|layers?)[\d._]*|\w+:.*|api|v\d"
)
_NUMBERED_MODULE = re.compile(r"[A-Za-z_]\w*\.\d{1,3}")
# Those of ONNX's operators whose words give no family.
_OPERATOR = re.compile(r"(?:Constant|Range|If|Loop|Size|OneHot|GridSample|Random[A-Z]\w+|Sequence[A-Z]\w+)(?:_|$)")
_SHORT_OPERATOR = re.compile(r"(?:act|fc|bn|ln|attn|mlp|ffn|proj)[\d_]*")


def public_name(name: str, names_nodes: bool = False) -> str:
    """`load /home/ada/shard3.tar` gives `load shard3.tar`. Of a path only a file's name stays, and of a URL nothing.

    `names_nodes` says that it comes from a graph, whose nodes are named like paths under any root: `/stem/act`.
    """
    is_shape = not name.strip("0123456789[], ")  # as most texts of a trace are
    return name if is_shape else _public_name(name, names_nodes)


@lru_cache(maxsize=16_384)
def _public_name(name: str, names_nodes: bool) -> str:
    if not _SIGN.search(name):
        return without_credentials(name)
    name = without_credentials(_LOGIN.sub("(URL)", _URL.sub("(URL)", name)))
    name = _IP_ADDRESS.sub("(host)", _E_MAIL.sub("(e-mail)", name))
    name = _PLAIN_PATH.sub(_file_name, name)
    is_path = _is_plainly_a_path if names_nodes else _is_path
    name = _FROM_ROOT.sub(lambda found: _file_name(found) if is_path(found) else found[0], name)
    name = _AFTER_AN_UNDERSCORE.sub(lambda found: _file_name(found) if _is_plainly_a_path(found) else found[0], name)
    name = _JOINED_TO_A_WORD.sub(lambda found: f" {_file_name(found)}" if _ends_in_file(found) else found[0], name)
    return _HOST_AND_PORT.sub(lambda found: "(host)" if _is_address(found) else found[0], name)


def _file_name(path: re.Match[str]) -> str:
    """A folder's name may be a user's, and so none is kept."""
    last = re.split(r"[/\\]", path[0])[-1]
    return last if _FILE.fullmatch(last) else "(path)"


def _ends_in_file(found: re.Match[str]) -> bool:
    return bool(_FILE.fullmatch(found[0].rpartition("/")[2]))


def _names_operator(found: re.Match[str]) -> bool:
    return any(part[:1].isupper() and (known_family(part) or _OPERATOR.match(part)) for part in found[0].split("/")[2:])


def _is_plainly_a_path(found: re.Match[str]) -> bool:
    """ONNX names its nodes like paths, and a module may be called `root` or `scratch`: `/scratch/layer1/Conv`."""
    if found["root"] in _HOMES or _ends_in_file(found):
        return True
    return bool(_USUAL_ROOTS.fullmatch(found["root"])) and not _names_operator(found)


def _is_path(found: re.Match[str]) -> bool:
    """Under any other root it is one too, unless something shows it to be a node."""
    has_module = _OTHER_ROOTS.fullmatch(found["root"]) or any(map(_NUMBERED_MODULE.fullmatch, found[0].split("/")))
    # TensorRT and ONNX Runtime put their nodes' names into NVTX ranges too, and a user may name one in small letters.
    last = found[0].rpartition("/")[2]
    ends_in_operator = known_family(last) or _SHORT_OPERATOR.fullmatch(last)
    return _is_plainly_a_path(found) or not (has_module or ends_in_operator or _names_operator(found))


def _is_address(found: re.Match[str]) -> bool:
    """As opposed to a line (`train.py:80`), a count (`step:1500`) or a size (`fc1:4096`)."""
    host, port = found["host"], int(found["port"])
    if _FILE.fullmatch(host):
        return False
    if host == "localhost" or re.search(rf"{_DOMAIN}$", host):
        return True
    if not _LIKE_A_HOST.search(host):
        return port in _USUAL_PORTS and not re.search(r"(?i)(?:step|iter|iteration|batch|id)$", host)
    return port in _USUAL_PORTS or (port >= _LEAST_FREE_PORT and port % _SIZES_GO_BY != 0)
