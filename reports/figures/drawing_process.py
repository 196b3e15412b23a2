"""The program that `drawing.py` starts. It answers pickled calls of vl-convert's functions."""

import pickle
import sys

import vl_convert

if __name__ == "__main__":
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a crash leaves no core file
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        function, arguments, options = pickle.load(sys.stdin.buffer)
        try:
            answer = getattr(vl_convert, function)(*arguments, **options), ""
        except Exception as error:
            answer = None, str(error) or repr(error)
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.buffer.flush()
