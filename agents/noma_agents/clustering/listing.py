"""The clustering agents, and their board."""

from noma_agents.listed import Anchors, Listed
from noma_agents.needs import CLUSTERING, NO_ADDED_ACTIONS, NO_OWN_PARTS

NEEDS = (CLUSTERING, NO_ADDED_ACTIONS)

AGENTS = [
    Listed("oma", "clustering.rules:Oma", "Everyone alone", NEEDS),
    Listed("random", "clustering.rules:Random", "Random cluster numbers", NEEDS),
    Listed("duc", "clustering.rules:Duc", "Grouping by gain rank, with the cluster size chosen on validation", NEEDS),
    Listed("interleave", "clustering.rules:Interleave", "The best fixed interleaving by gain rank", NEEDS),
    Listed("local-search", "clustering.local_search:LocalSearch", "Move and swap users until nothing gains", NEEDS),
    Listed("optimum", "clustering.optimum:Optimum", "B-FS-UC: exact to 16 users, the best known beyond", NEEDS),
    Listed(
        "ann-uc", "clustering.supervised:AnnUc", "One hidden layer, regressing the optimum's cluster numbers", NEEDS
    ),
    Listed("dnn-uc", "clustering.supervised:DnnUc", "The same with four hidden layers", NEEDS),
    Listed("elm-uc", "clustering.supervised:ElmUc", "The same as an extreme learning machine", NEEDS),
    Listed(
        "s-lstm-uc", "clustering.supervised:SLstmUc", "Kumaresan et al.: a stacked LSTM over a window of slots", NEEDS
    ),
    Listed("graph", "clustering.graph:Graph", "An equivariant network over users and subcarriers", NEEDS),
]

BOARDS = [Anchors((CLUSTERING, NO_OWN_PARTS), "optimum")]

LINEUPS = dict.fromkeys(("NOMA-Clustering-v0", "NOMA-ClusteringSelective-v0"), tuple(one.name for one in AGENTS))
