"""BioSample XML to a table with lxml, as curators' scripts do it. Prints seconds and rows."""

import json
import sys
import time

import pandas as pd
from lxml import etree


def record_of(sample):
    record = {"accession": sample.get("accession"), "uid": sample.get("id")}
    for each in sample.iter("Attribute", "Title", "Organism", "Paragraph", "Link"):
        tag = each.tag
        if tag == "Attribute":
            record[each.get("harmonized_name") or each.get("attribute_name")] = each.text
        elif tag == "Organism":
            record.update(each.attrib)
        else:
            record[tag] = each.get("label") if tag == "Link" else each.text
    sample.clear()
    return record


def read(path):
    start = time.perf_counter()
    table = pd.DataFrame([record_of(each) for _, each in etree.iterparse(path, tag="BioSample")])
    return time.perf_counter() - start, len(table)


print(json.dumps(min(read(sys.argv[1]) for _ in range(int(sys.argv[2])))))
