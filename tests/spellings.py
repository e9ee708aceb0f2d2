"""The same records, spelt as no model was trained on them."""

CATEGORIES = {
    *("occupation", "other_occupations", "skills", "qualification", "languages", "licences"),
    *("tags", "contract", "contracts", "region", "employer", "gender"),
}


def respelt(record):
    return {name: other(value) if name in CATEGORIES else value for name, value in record.items()}


def other(value):
    if isinstance(value, list):
        return [other(item) for item in value]
    return value and f"{value[0]} {value[1:]}".swapcase().replace("E", "É").strip()
