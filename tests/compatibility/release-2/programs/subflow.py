from prefect import flow

from saiten.flows import GateFailed, evaluate


@flow
def release_if_good(predictions: str) -> bool:
    try:
        evaluate(input=predictions, metrics=["chrf"], gate="chrf>=0.4", out="results")
    except GateFailed as failure:
        print(failure.result.gates)
        return False
    return True


assert release_if_good("examples/translations.jsonl")
