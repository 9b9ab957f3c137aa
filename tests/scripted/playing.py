from libero_rig.episode import Episode, Settings
from libero_rig.manifest import Manifest
from libero_rig.policies.play import play
from libero_rig.policies.scripted import ScriptedSource


def played(key, *, witness=False, **settings):
    source = ScriptedSource(witness)
    episode = Episode(Manifest().entry(key), Settings(cameras=(), **settings))
    play(source.load(), source.traits(), episode)
    return episode
