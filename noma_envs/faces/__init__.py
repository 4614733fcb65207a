"""The Gymnasium, vector, PettingZoo and batched multi-agent faces of a simulator. They hold no physics."""
