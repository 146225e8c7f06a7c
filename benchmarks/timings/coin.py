"""A grader for timings, where only the sizes of the two classes matter."""

import zlib


def coin(question, answers, response):
    return zlib.crc32(question.encode()) % 2 == 0
