"""Prints serving/export/linked_ops.txt. Run it with the wheels of the oldest supported TF Serving release:

pip install --no-deps --target /tmp/oldest tensorflow-cpu==2.20.0 tensorflow-text==2.20.0
PYTHONPATH=/tmp/oldest python deploy/list_linked_ops.py > serving/export/linked_ops.txt
"""

import re
import textwrap
from importlib import metadata

from deixis.serving.runtime import c_api, protos

# In the wheel, but left out of the server, off there by default, or for other hardware.
WHEEL_ONLY = re.compile(r"^_|PyFunc|Xla|XLA|XRT|TPU|TRT|DTensor|Nccl|^Rpc|^DeleteRpc|^Debug|^Copy(Host)?$|Relayout")


def main() -> None:
    tf = c_api.library()
    with c_api.checked(tf) as status:
        serialised = tf.TF_GetAllRegisteredKernels(status).contents.read()
    kernels = protos.KernelList.FromString(serialised)
    ops = {kernel.op for kernel in kernels.kernel if kernel.device_type in ("CPU", "DEFAULT")}
    release = metadata.version("tensorflow-cpu")
    print(f"# CPU ops of TensorFlow and tensorflow-text {release}, from deploy/list_linked_ops.py.")
    print(textwrap.fill(" ".join(sorted(op for op in ops if not WHEEL_ONLY.search(op))), 110))


if __name__ == "__main__":
    main()
