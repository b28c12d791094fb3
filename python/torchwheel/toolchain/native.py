"""`march-native`: the processors that `-march=native` stands for, in place of the builder's."""

from torchwheel.plan import Target
from torchwheel.system import Log
from torchwheel.toolchain.wrappers import Wrappers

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


def replace_in(wrappers: Wrappers, target: Target, log: Log) -> None:
    if not target.march_native:
        return
    if not target.is_managed:
        log.note('`march-native` is ignored, since toolchain = "host"')
        return
    rewrite = _REWRITE.format(level=target.march_native)
    wrappers.rewrites.append(rewrite)
    wrappers.hidden_inputs.append(rewrite)  # behind nvcc, ccache does not see it happen
