"""A forked child works, though kernels run on PyTorch's OpenMP threads."""

from scripts import run_script


def test_children_and_grandchildren():
    script = """
    import threading, numpy as np, torch, fpq, fpq.torch
    from forking import run_in_child

    torch.set_num_threads(3)
    ones = np.ones((256, 256), "f4")

    def work():
        assert (fpq.matmul(ones, fpq.quantize(ones, "mxfp4")) == 256).all()
        assert fpq.compile("func.func @main(%x: i32) -> i32 {return %x : i32}")(7) == 7
        # PyTorch's own parallel loops would wait for the threads that fpq started.
        assert torch.ones(1 << 20).add(1).sum() == 2 << 20
        assert torch.get_num_threads() == 3

    run_in_child(work)
    work()
    run_in_child(work)
    run_in_child(lambda: (work(), run_in_child(work)))

    done = threading.Event()
    def repeat():
        while not done.is_set():
            work()
    other = threading.Thread(target=repeat, daemon=True)
    other.start()
    for _ in range(3):
        work()
        run_in_child(work)
    done.set()
    other.join()
    """
    run_script(script)
