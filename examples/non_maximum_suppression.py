"""Keep the best of each cluster of overlapping boxes: a loop that ends on data, and a list of any length."""

import argparse
import timeit

import numpy as np

import ixir as ix


def suppress(boxes, scores, threshold):
    """The indices of the boxes that no better, kept box overlaps by more than `threshold`, best first."""
    left, top, right, bottom = boxes.T
    areas = (right - left) * (bottom - top)
    order = np.argsort(-scores, kind="stable")
    keep = []
    while order.size > 0:
        i, rest = order[0], order[1:]
        keep.append(i)
        width = np.maximum(0, np.minimum(right[i], right[rest]) - np.maximum(left[i], left[rest]))
        height = np.maximum(0, np.minimum(bottom[i], bottom[rest]) - np.maximum(top[i], top[rest]))
        shared = width * height
        overlap = shared / (areas[i] + areas[rest] - shared)
        order = order[np.where(overlap <= threshold)[0] + 1]
    return keep


def detections(random, objects, count):
    """Boxes scattered round a few objects, as a detector gives them."""
    corners, sizes = random.uniform(0, 1000, (objects, 2)), random.uniform(20, 80, (objects, 2))
    boxes = np.hstack([corners, corners + sizes])[random.integers(0, objects, count)]
    return (boxes + random.uniform(-6, 6, boxes.shape)).astype(np.float32), random.random(count, np.float32)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="few boxes")
    objects, count = (20, 300) if parser.parse_args().small else (500, 10_000)
    boxes, scores = detections(np.random.default_rng(0), objects, count)

    compiled = ix.jit(suppress)
    for threshold in (0.3, 0.5, 0.7):
        kept = compiled(boxes, scores, threshold)
        assert kept == suppress(boxes, scores, threshold)
        print(f"At an overlap of {threshold}, {len(kept)} of {count} boxes stay, the same as under NumPy.")
    for name, function in (("ixir", compiled), ("NumPy", suppress)):
        seconds = min(timeit.repeat(lambda f=function: f(boxes, scores, 0.5), number=1, repeat=5))
        print(f"{name:5} {seconds * 1e3:7.2f} ms")


if __name__ == "__main__":
    main()
