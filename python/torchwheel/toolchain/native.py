"""`march-native`: the processors that `-march=native` stands for, in place of the builder's."""

from torchwheel.plan import Cell
from torchwheel.system import Log
from torchwheel.toolchain.wrappers import Wrappers
from torchwheel.variants.platforms import AARCH64

# Beside `native`, a script has taken such flags as -mavx2 from the builder's processor too.
_REWRITE = """\
case " $* " in *" -march=native "*)
  for _word do
    shift
    case $_word in
      -march=native) set -- "$@" -march={level} ;;
      -mtune=native | -mavx* | -mamx* | -mfma* | -mf16c | -mbmi*) ;;
      *) set -- "$@" "$_word" ;;
    esac
  done
esac
"""
# The key names a level of x86-64, so on Arm it is the processor that every other extends. That is
# also gcc's default, so -mcpu is dropped, and a -march beside it holds.
_REWRITE_FOR_ARM = """\
case " $* " in *"=native"*)
  for _word do
    shift
    case $_word in
      -march=native*) set -- "$@" -march=armv8-a ;;
      -mcpu=native* | -mtune=native) ;;
      *) set -- "$@" "$_word" ;;
    esac
  done
esac
"""


def replace_in(wrappers: Wrappers, cell: Cell, log: Log) -> None:
    """A cross compiler has no processor to ask, so there it needs no key."""
    target = cell.target
    if not (target.march_native or cell.is_cross):
        return
    if not target.is_managed:
        log.note('`march-native` is ignored, since toolchain = "host"')
        return
    is_arm = cell.platform.machine == AARCH64.machine
    rewrite = _REWRITE_FOR_ARM if is_arm else _REWRITE.format(level=target.march_native)
    wrappers.rewrites.append(rewrite)
    wrappers.hidden_inputs.append(rewrite)  # behind nvcc, ccache does not see it happen
