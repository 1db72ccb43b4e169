"""Markdown tables, a line at a time."""


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def head(*cells):
    print()
    row(*cells)
    print("|---|" + "---:|" * (len(cells) - 1))


def beside_peer(what, ours, peer="", ratio="", target=""):
    row(what, ours, peer, ratio, target)
