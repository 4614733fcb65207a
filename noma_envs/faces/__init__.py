"""The Gymnasium, vector and PettingZoo faces of a simulator. They hold no physics."""
