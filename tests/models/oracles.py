"""Each family as a NumPy loop over one sequence, written from the equations alone.

`w` maps a parameter's name to its array, and `x` is (time, features).
"""

import numpy as np


def sigmoid(a):
    return 1 / (1 + np.exp(-a))


def activation(s):
    return sigmoid if s["style"] == "paper" else np.tanh


def affine(w, name, a):
    return w[f"{name}.weight"] @ a + w[f"{name}.bias"]


def mlp(w, name, a, hidden_layers, s):
    for i in range(hidden_layers):
        a = activation(s)(affine(w, f"{name}.layers.{i}", a))
    a = affine(w, f"{name}.layers.{hidden_layers}", a)
    return sigmoid(a) if s["style"] == "paper" else a


def deepset(w, name, x, s):
    phi = [mlp(w, f"{name}.phi", token, s["encoder_layers"], s) for token in x]
    return [sum(phi[: t + 1]) for t in range(len(x))]


def recurrence(w, name, x, sigma):
    Lambda, B = w[f"{name}.Lambda.weight"], w[f"{name}.B.weight"]
    h, states = np.zeros(len(Lambda)), []
    for token in x:
        h = sigma(Lambda @ h + B @ token)
        states.append(h)
    return states


def ssm(w, name, x, s):
    return recurrence(w, name, x, lambda a: a)


def rnn(w, name, x, s):
    return recurrence(w, name, x, activation(s))


def lstm(w, name, x, s):
    U = w[f"{name}.U.weight"]
    h, c, states = np.zeros(U.shape[1]), 0, []
    for token in x:
        i, f, o, g = (affine(w, f"{name}.W", token) + U @ h).reshape(-1, 4).T
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        states.append(h)
    return states


def selective(w, name, x, s):
    h, states = 0, []
    for token in x:
        a = affine(w, f"{name}.A", token)
        eigenvalues = np.clip(a, -1, 1) if s["eigenvalues"] == "signed" else np.clip(a + 0.5, 0, 1)
        h = eigenvalues * h + affine(w, f"{name}.B", token)
        states.append(h)
    return states


def rotated(z, t):
    half = len(z) // 2
    turned = (z[:half] + 1j * z[half:]) * np.exp(1j * t / 10_000 ** (np.arange(half) / half))
    return np.concatenate([turned.real, turned.imag])


def transformer(w, name, x, s):
    if s["positions"] == "absolute":
        phases = np.arange(len(x))[:, None] / 10_000 ** (np.arange(8) / 8)
        p = np.hstack([np.sin(phases), np.cos(phases)])
        x = x + (p / np.linalg.norm(p, axis=1, keepdims=True)) @ w[f"{name}.positions.P.weight"].T
    q, k, v = ([np.split(affine(w, f"{name}.{m}", a), s["heads"]) for a in x] for m in "qkv")
    g = {
        "sigmoid": sigmoid,
        "relu": lambda a: np.maximum(a, 0),
        "relu2": lambda a: np.maximum(a, 0) ** 2,
        "linear": lambda a: a,
    }
    states = []
    for t in range(len(x)):
        heads = []
        for head in range(s["heads"]):
            seen = [j for j in range(t + 1) if t - j < s.get("window", np.inf)]
            scores = []
            for j in seen:
                query, key = q[t][head], k[j][head]
                if s["positions"] == "rotary":
                    query, key = rotated(query, t), rotated(key, j)
                scores.append(query @ key / np.sqrt(len(key)))
                if s["positions"] == "relative":
                    scores[-1] += w[f"{name}.positions.b"][head, t - j]
            if s["attention"] == "softmax":
                a = np.exp(scores) / np.exp(scores).sum()
            else:
                a = g[s["attention"]](np.array(scores)) / (t + 1)
            heads.append(sum(weight * v[j][head] for weight, j in zip(a, seen, strict=True)))
        states.append(np.concatenate(heads))
    return states


def model(w, x, s):
    """The outputs and the last hidden states, for the model settings `s`."""
    x = x - 0.5 if s["style"] == "balanced" else x
    for block in range(s["blocks"]):
        h = np.array(globals()[s["family"]](w, f"mixers.{block}", x, s))
        x = np.array([mlp(w, f"rho.{block}", state, s["hidden_layers"], s) for state in h])
    return x, h
