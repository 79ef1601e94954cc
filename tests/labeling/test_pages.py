import numpy as np

from tailwise.data.catalog import Catalog
from tailwise.labeling.book import NO_CLASS, Labeling
from tailwise.labeling.collection import Collection
from tailwise.labeling.embeddings import Embeddings
from tailwise.labeling.outlook import refit
from tailwise.labeling.pages import Pages


def test_a_rare_class_gets_several_times_its_share_of_a_page_while_the_pool_is_half_read():
    random = np.random.default_rng(0)
    truth = np.r_[np.repeat([0, 1, 2], [100, 100, 3]), random.choice(3, 6000, p=[0.49, 0.49, 0.02])]
    read, labels = np.arange(3000), np.where(np.arange(len(truth)) < 203, truth, NO_CLASS)
    embeddings = Embeddings(len(truth), 64)
    embeddings.keys[:] = 1 + np.arange(len(truth))
    embeddings.add(read, random.normal(size=(3, 64))[truth[read]] + random.normal(size=(len(read), 64)), [""] * 3000)
    nothing = np.zeros(len(truth), bool)
    labeling = Labeling(["a", "b", "rare"], labels, nothing.astype(np.int8), {}, [], 1)
    outlook = refit(labeling, embeddings, Collection(Catalog(), len(truth), {}, nothing, nothing), None, None)
    images = Pages(outlook, labeling).useful().images
    assert len(images) == 40 and np.isin(images, read[203:]).all()
    assert (truth[images] == 2).sum() >= 10
